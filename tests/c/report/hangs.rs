//! Threads that no signal reaches.

mod unemulated {
    use crate::harness::{Artifact, Build, Link};
    use crate::report::{functions, is_root, parse};
    use serde_json::Value;

    const WORKERS: [&str; 4] = ["spins", "locks", "reads", "polls"];

    /// With frame pointers, where a sleeper stands does not lead to its callers.
    fn server() -> Artifact {
        let build = Build::program("report/hangs.c").link(Link::Preload);
        build.flag("-fno-omit-frame-pointer").build()
    }

    /// The server's last report. It has checked that it noticed nothing.
    fn report(server: &Artifact, mode: &str) -> Value {
        let run = server.run().arg(mode).env("OUTWARDS_SIGNALS", "quit");
        let run = run.env("OUTWARDS_THREADS", "all");
        let output = run.env("OUTWARDS_FORMAT", "json").output();
        assert_eq!(output.stdout, "finished\n", "{output}");
        parse(output.stderr.lines().last().unwrap())
    }

    fn thread<'a>(report: &'a Value, name: &str) -> &'a Value {
        let mut threads = report["threads"].as_array().unwrap().iter();
        threads.find(|it| it["name"] == name).unwrap()
    }

    #[track_caller]
    fn assert_whole(report: &Value, names: &[&str]) {
        for name in names {
            let thread = thread(report, name);
            assert!(functions(thread).contains(name), "{thread}");
            assert_eq!(thread["end"], "outermost", "{thread}");
        }
    }

    #[test]
    fn workers_that_block_signals_have_all_their_frames() {
        let server = server();
        assert_whole(&report(&server, "plain"), &WORKERS);
        if is_root() {
            assert_whole(&report(&server, "as_another_user"), &WORKERS);
            assert_whole(&report(&server, "undumpable"), &WORKERS);
        }
    }

    #[test]
    fn what_forbids_ptrace_is_named() {
        let server = server();
        assert_eq!(
            thread(&report(&server, "sandboxed"), "spins")["end"],
            "seccomp"
        );
        let mode = if is_root() {
            "undumpable_as_another_user"
        } else {
            "undumpable"
        };
        assert_eq!(
            thread(&report(&server, mode), "spins")["end"],
            "not_dumpable"
        );
        let report = report(&server, "traced");
        assert_eq!(thread(&report, "spins")["end"], "traced");
        assert_whole(&report, &WORKERS[1..]);
    }

    #[test]
    fn a_stopped_thread_keeps_its_signal() {
        let report = report(&server(), "loses_no_signal");
        assert!(
            functions(&report["threads"][1]).contains(&"signals_itself"),
            "{report}"
        );
    }
}
