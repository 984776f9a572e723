//! The public interface, as a Rust program uses it.

use outwards::{
    Backtrace, End, Error, Format, Frame, FrameSource, Location, Session, Start, ThisProcess,
    WalkOptions,
};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

fn name(location: Location) -> String {
    location
        .function
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn names(trace: &Backtrace) -> Vec<String> {
    trace.locations().map(name).collect()
}

#[inline(never)]
fn descend(depth: usize) -> (Backtrace<'static>, u32) {
    match depth {
        0 => black_box((Backtrace::capture(), line!())),
        _ => black_box(descend(depth - 1)),
    }
}

#[test]
fn a_capture_starts_at_its_caller_and_is_whole_at_any_depth() {
    for depth in [0, 3, 5000] {
        let (trace, line) = descend(depth);
        assert_eq!(trace.end(), Some(End::Outermost));
        let own = names(&trace)
            .into_iter()
            .take_while(|name| name == "api::descend");
        assert_eq!(own.count(), depth + 1);
        let first = trace.locations().next().unwrap();
        assert_eq!(first.line, line);
        assert!(first.file.unwrap().to_bytes().ends_with(file!().as_bytes()));
    }
}

#[test]
fn a_trace_is_shown_in_each_format() {
    let (trace, line) = descend(0);
    let text = trace.to_string();
    assert!(
        text.lines()
            .next()
            .unwrap()
            .contains(&format!("api.rs:{line}:")),
        "{text}"
    );
    assert!(format!("{trace:#}").lines().count() > text.lines().count());
    for (format, start) in [
        (Format::Json, "{"),
        (Format::Xml, "<stack>"),
        (Format::Valgrind, "=="),
    ] {
        let text = trace.format(format.into()).unwrap();
        assert!(
            text.trim_start().starts_with(start) && text.contains("descend"),
            "{text}"
        );
    }
}

#[test]
fn a_handler_traces_into_its_own_buffer() {
    static PROCESS: LazyLock<ThisProcess> = LazyLock::new(ThisProcess::new);
    static TRACES: Mutex<Vec<Vec<Frame>>> = Mutex::new(Vec::new());

    extern "C" fn handler(_: i32, _: *mut libc::siginfo_t, context: *mut libc::c_void) {
        let (mut frames, options) = ([Frame::default(); 64], WalkOptions::default());
        let (count, _) = PROCESS.trace(&options, &mut frames);
        // The signal is raised, so it interrupts no allocation.
        TRACES.lock().unwrap().push(frames[..count].to_vec());
        // SAFETY: it is the handler's context.
        let (count, _) = unsafe { PROCESS.trace_context(context, &options, &mut frames) };
        TRACES.lock().unwrap().push(frames[..count].to_vec());
    }

    LazyLock::force(&PROCESS);
    // SAFETY: the handler takes the arguments that the flag says.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
        libc::raise(libc::SIGUSR1);
    }
    let [whole, interrupted] = &TRACES.lock().unwrap().clone()[..] else {
        panic!("no traces")
    };
    assert!(name(PROCESS.lookup(whole[0]).last().unwrap()).ends_with("::handler"));
    assert!(whole[1].is_signal_trampoline() && whole[2].is_exact());
    assert_eq!(&whole[2..], interrupted);
    let outer = names(&Backtrace::of_frames(None, interrupted, None));
    assert!(
        outer.contains(&"api::a_handler_traces_into_its_own_buffer".into()),
        "{outer:?}"
    );
}

/// A shell that has started, and waits for its input.
struct Waiting(Child);

impl Waiting {
    fn start() -> Self {
        let mut command = Command::new("sh");
        command
            .args(["-c", "echo; read line"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        Self(child)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn a_live_process_is_walked_by_trace_and_cursor_alike() {
    let child = Waiting::start();
    // The space keeps its session.
    let space = Session::new()
        .unwrap()
        .attach(child.0.id(), Default::default())
        .unwrap();
    let thread = space.thread(0).unwrap();
    assert_eq!((space.thread_count(), thread.id as u32), (1, child.0.id()));
    assert_eq!(space.thread(1).unwrap_err(), Error::Argument);
    drop(child);

    let trace = space.backtrace(&thread).unwrap();
    assert_eq!(trace.end(), Some(End::Outermost), "{trace:#}");
    assert!(
        names(&trace).iter().any(|name| name.contains("libc_start")),
        "{trace:#}"
    );
    let mut cursor = space
        .cursor(Start::Registers(&thread.registers), &Default::default())
        .unwrap();
    let frames: Vec<_> = std::iter::from_fn(|| cursor.next_frame().ok()).collect();
    assert_eq!(frames, trace.frames());
    assert_ne!(cursor.source(), FrameSource::Start);
}

#[test]
fn errors_name_their_causes() {
    let open = |path| {
        Session::PROCESS
            .open_core(path, Default::default())
            .unwrap_err()
    };
    assert_eq!(
        open("/no/such/core").to_string(),
        "the file or folder is missing"
    );
    assert_eq!(open("/proc/self/exe"), Error::NotCore);
    assert_eq!(open("nul\0byte"), Error::Argument);
}

#[test]
fn threads_can_share_what_they_should() {
    fn is_shared<T: Send + Sync>() {}
    is_shared::<(
        Session,
        outwards::AddressSpace,
        Backtrace,
        ThisProcess,
        Error,
    )>();
    let (trace, _) = descend(1);
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| trace.to_string()).join().unwrap());
    assert_eq!(elsewhere, trace.to_string());
}
