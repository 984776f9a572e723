//! Reports of programs that take their signals themselves, or give up their access to files.

use super::{functions, parse};
use crate::harness::{Artifact, Build, Link, target};

fn service(link: Link) -> Artifact {
    Build::program("report/services.c").link(link).build()
}

#[test]
fn a_signal_that_is_waited_for_is_reported_once() {
    for link in [Link::Preload, Link::Shared] {
        let service = service(link);
        for mode in [
            "waits",
            "waits_for_particulars",
            "waits_for_another",
            "waits_in_vain",
            "waits_in_two_threads",
            "reads_signals",
        ] {
            if target::excludes(mode) {
                continue;
            }
            assert_eq!(service.run().arg(mode).succeeds(), "finished\n");
            let run = service.run().arg(mode).env("OUTWARDS_SIGNALS", "quit");
            let output = run.env("OUTWARDS_FORMAT", "json").output();
            assert_eq!(output.stdout, "finished\n", "{output}");
            let report = parse(&output.stderr);
            assert_eq!(report["signal"]["sender"], report["pid"], "{mode}");
            assert_eq!(functions(&report["threads"][0]), [mode, "main"]);
        }
    }
}

mod unemulated {
    use super::*;
    use crate::harness::{Output, Run, scratch};
    use crate::report::is_root;
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    /// Only the test's own user may enter the folder that has the program and the reports.
    fn crash(run: Run, mode: &str, output: &str) -> Output {
        fs::create_dir_all(scratch().join("empty")).unwrap();
        fs::set_permissions(scratch(), Permissions::from_mode(0o700)).unwrap();
        let run = run.arg(mode).env("OUTWARDS_SIGNALS", "fatal");
        run.env("OUTWARDS_FORMAT", "json")
            .env("OUTWARDS_OUTPUT", output)
            .output()
    }

    #[track_caller]
    fn assert_named(file: &str, mode: &str, output: &Output) {
        let report =
            fs::read_to_string(scratch().join(file)).unwrap_or_else(|_| panic!("{output}"));
        let thread = &parse(&report)["threads"][0];
        assert_eq!(functions(thread), ["fault", mode, "main"], "{output}");
        assert!(thread["frames"][0]["line"].is_u64(), "{report}");
    }

    #[test]
    #[cfg(feature = "all-tests")]
    fn a_report_has_its_names_after_chroot() {
        let service = service(Link::Preload);
        let run = match is_root() {
            true => service.run(),
            false => Run::tool("unshare").arg("-r").running(&service.run()),
        };
        assert_named(
            "report",
            "changes_root",
            &crash(run, "changes_root", "report"),
        );
    }

    #[test]
    fn a_report_arrives_after_setuid() {
        if !is_root() {
            return eprintln!("not run: only root can change its user");
        }
        let service = service(Link::Preload);
        for mode in ["changes_user", "forks_in_prison"] {
            assert_named(mode, mode, &crash(service.run(), mode, mode));
        }

        let output = crash(service.run(), "reuses_every_descriptor", "report");
        assert_eq!(fs::read(scratch().join("data")).unwrap(), b"");
        assert!(
            output.stderr.contains("permission denied") && output.stderr.contains("SIGSEGV"),
            "{output}"
        );

        // Where the new user can write, there is nothing to hold.
        let open = std::env::temp_dir().join(format!("outwards-test-{}", std::process::id()));
        let output = crash(service.run(), "counts_descriptors", open.to_str().unwrap());
        assert!(output.status.success() && !open.exists(), "{output}");
    }
}
