//! Debug files from elfutils' server, on loopback.

use crate::harness::{Run, Running, command, scratch};
use crate::reports::store;
use crate::stripped_crash;
use std::fs;
use std::net::TcpListener;
use std::time::{Duration, Instant};

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

fn serve(folder: &str) -> (Running, u16) {
    let port = listen().1;
    let server = Run::tool("debuginfod").args(["-d", ":memory:", "-F", folder, "-p"]);
    let server = server.arg(port.to_string()).env_remove("DEBUGINFOD_URLS");
    let (mut server, start) = (server.start(), Instant::now());
    let metrics = || Run::tool("curl").args(["-qs", "--noproxy", "*"]);
    while !(metrics().arg(url(port) + "/metrics").output().stdout)
        .contains("found_debuginfo_total{source=\"files\"} 1")
    {
        if server.has_ended() || start.elapsed().as_secs() > 60 {
            server.signal(libc::SIGTERM);
            panic!("{}", server.output());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    (server, port)
}

fn report(stored: &str, port: u16) -> Run {
    let run = command().arg("report").stdin(stored).env("NO_PROXY", "*");
    let run = run.env("DEBUGINFOD_CACHE_PATH", scratch().join("cache"));
    run.env("DEBUGINFOD_URLS", url(port))
}

fn cached_sizes() -> Vec<u64> {
    let builds = fs::read_dir(scratch().join("cache")).unwrap();
    let files = builds.flat_map(|build| fs::read_dir(build.unwrap().path()).unwrap());
    Vec::from_iter(files.map(|it| it.unwrap().metadata().unwrap().len()))
}

#[test]
fn a_file_is_downloaded_once() {
    stripped_crash();
    let (stored, (server, port)) = (store("json"), serve("symbols"));
    let named = report(&stored, port).succeeds();
    assert!(named.contains("mass_of"), "{named}");
    drop(server);
    let again = report(&stored, port).output();
    assert_eq!((again.stdout, again.stderr), (named, String::new()));
}

#[test]
fn a_miss_is_recorded() {
    stripped_crash();
    let stored = store("json");
    crate::crash().flag("-O0").name("symbols/any-name").build();
    let (server, port) = serve("symbols");
    assert!(!report(&stored, port).succeeds().contains("mass_of"));
    assert!(cached_sizes().contains(&0));
    drop(server);
    assert_eq!(report(&stored, port).output().stderr, "");
}

#[test]
fn a_silent_server_is_given_up_and_leaves_no_miss() {
    stripped_crash();
    let (stored, (_listener, port)) = (store("json"), listen());
    let output = report(&stored, port)
        .env("DEBUGINFOD_TIMEOUT", "1")
        .output();
    assert_eq!(output.stderr.matches("timed out").count(), 1, "{output}");
    assert!(output.stdout.contains("SIGSEGV"), "{output}");
    assert_eq!(cached_sizes(), [0; 0]);
}
