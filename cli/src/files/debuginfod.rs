//! A client for debuginfod servers, with the settings and the cache of elfutils' own.

use super::hexadecimal;
use crate::console::{say, shown, transfer};
use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use outwards::{FileKind, FileSummary};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};
use tempfile::NamedTempFile;
use ureq::tls::{RootCerts, TlsConfig};

pub struct Debuginfod {
    /// Those that have not failed. The lock also keeps two threads from fetching one file.
    servers: Mutex<Servers>,
    cache: PathBuf,
    /// For a server to send another [`LEAST_PROGRESS`] bytes.
    timeout: Option<Duration>,
    longest: Option<Duration>,
}

struct Servers {
    urls: Vec<String>,
    has_lost_one: bool,
}

const LEAST_PROGRESS: u64 = 100 << 10;

/// The setting, where 0 means that there is no limit.
fn limit(name: &str, default: u64) -> Option<u64> {
    let value = env::var(name)
        .ok()
        .and_then(|it| it.trim().parse::<i64>().ok());
    value
        .map_or(Some(default), |it| it.try_into().ok())
        .filter(|&it| it > 0)
}

fn cache_folder() -> Option<PathBuf> {
    let folder = |name| {
        Some(PathBuf::from(
            env::var_os(name).filter(|it| !it.is_empty())?,
        ))
    };
    let home = folder("HOME").or_else(env::home_dir);
    let old = home.as_ref().map(|it| it.join(".debuginfod_client_cache"));
    let caches = folder("XDG_CACHE_HOME").or(home.map(|it| it.join(".cache")));
    (folder("DEBUGINFOD_CACHE_PATH").or(old.filter(|it| it.is_dir())))
        .or(caches.map(|it| it.join("debuginfod_client")))
}

impl Debuginfod {
    pub fn from_environment() -> Option<Self> {
        let list = env::var("DEBUGINFOD_URLS").ok()?;
        let words = list.split_whitespace().filter(|it| !it.starts_with("ima:"));
        let url = |word: &str| {
            let scheme = if word.contains("://") { "" } else { "http://" };
            format!("{scheme}{}", word.trim_end_matches('/'))
        };
        let urls: Vec<_> = words.map(url).collect();
        (!urls.is_empty()).then_some(Self {
            servers: Mutex::new(Servers {
                urls,
                has_lost_one: false,
            }),
            cache: cache_folder()?,
            timeout: limit("DEBUGINFOD_TIMEOUT", 90).map(Duration::from_secs),
            longest: limit("DEBUGINFOD_MAXTIME", 0).map(Duration::from_secs),
        })
    }

    /// The file in the cache, into which it is downloaded if need be.
    pub fn fetch(&self, build_id: &[u8], kind: FileKind) -> Option<PathBuf> {
        let name = match kind {
            FileKind::Code => "executable",
            FileKind::Debug => "debuginfo",
        };
        let id = hexadecimal(build_id);
        let (mut servers, path) = (
            self.servers.lock().unwrap(),
            self.cache.join(&id).join(name),
        );
        match path.metadata() {
            Ok(_) if has_build_id(&path, build_id) => return Some(path),
            // An empty file records that the servers had none.
            Ok(it) if it.len() == 0 && it.modified().ok()?.elapsed().ok() < self.miss_time() => {
                return None;
            }
            _ => {}
        }
        let mut is_absent = true;
        for server in servers.urls.clone() {
            let part = (fs::create_dir_all(self.cache.join(&id)))
                .and_then(|()| NamedTempFile::new_in(self.cache.join(&id)));
            let part = part.inspect_err(|error| {
                let cache = shown(&self.cache);
                say(format_args!(
                    "cannot download to {cache}: {error}; set DEBUGINFOD_CACHE_PATH"
                ));
                *servers = Servers {
                    urls: Vec::new(),
                    has_lost_one: true,
                };
            });
            let (part, url) = (part.ok()?, format!("{server}/buildid/{id}/{name}"));
            match self.download(url.clone(), part.as_file()) {
                Ok(Answer::Absent) => {}
                Ok(Answer::TooLarge) => {
                    say(format_args!("{url} is larger than DEBUGINFOD_MAXSIZE"));
                    is_absent = false;
                }
                Ok(Answer::Found) if has_build_id(part.path(), build_id) => {
                    return part.persist(&path).ok().map(|_| path);
                }
                Ok(Answer::Found) => {
                    say(format_args!("{url} is not a file of that build"));
                    is_absent = false;
                }
                Err(error) => {
                    say(format_args!(
                        "giving up on the debuginfod server {server}: {error:#}"
                    ));
                    servers.urls.retain(|it| *it != server);
                    servers.has_lost_one = true;
                }
            }
        }
        if is_absent && !servers.has_lost_one {
            let _ = fs::remove_file(&path);
            let _ = File::create(&path);
        }
        None
    }

    /// How long a miss is believed.
    fn miss_time(&self) -> Option<Duration> {
        let setting = fs::read_to_string(self.cache.join("cache_miss_s")).unwrap_or_default();
        Some(Duration::from_secs(setting.trim().parse().unwrap_or(600)))
    }

    /// The transfer has a thread of its own, which is abandoned if it stalls.
    fn download(&self, url: String, into: &File) -> Result<Answer> {
        let progress = transfer(format!("Downloading {url}"), None);
        let ((sender, outcome), file, bar) = (mpsc::channel(), into.try_clone()?, progress.clone());
        thread::spawn(move || {
            admit_signals();
            sender.send(get(&url, file, &bar))
        });
        let (start, mut mark) = (Instant::now(), (Instant::now(), 0));
        let outcome = loop {
            match outcome.recv_timeout(Duration::from_millis(100)) {
                Err(RecvTimeoutError::Timeout) => {}
                other => break other?,
            }
            if progress.position() >= mark.1 + LEAST_PROGRESS {
                mark = (Instant::now(), progress.position());
            }
            if self.timeout.is_some_and(|it| mark.0.elapsed() > it) {
                break Err(anyhow::anyhow!("it timed out (DEBUGINFOD_TIMEOUT)"));
            }
            if self.longest.is_some_and(|it| start.elapsed() > it) {
                break Err(anyhow::anyhow!("it timed out (DEBUGINFOD_MAXTIME)"));
            }
        };
        progress.finish_and_clear();
        outcome
    }
}

enum Answer {
    Found,
    Absent,
    TooLarge,
}

fn has_build_id(path: &Path, build_id: &[u8]) -> bool {
    FileSummary::of(path).is_ok_and(|it| it.build_id == build_id)
}

/// The engine asks for files with all signals blocked, and Ctrl-C must work meanwhile.
fn admit_signals() {
    // SAFETY: zeros are an empty set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) };
}

fn get(url: &str, mut into: File, progress: &ProgressBar) -> Result<Answer> {
    let body: Box<dyn Read> = match url.strip_prefix("file://").map(File::open) {
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(Answer::Absent),
        Some(file) => Box::new(file?),
        None => match request(url)?.call() {
            Ok(response) => {
                ensure!(response.status() == 200, "it answers {}", response.status());
                Box::new(response.into_body().into_reader())
            }
            Err(ureq::Error::StatusCode(404)) => return Ok(Answer::Absent),
            Err(error) => bail!(error),
        },
    };
    let largest = limit("DEBUGINFOD_MAXSIZE", 0).unwrap_or(u64::MAX - 1);
    let size = io::copy(&mut progress.wrap_read(body.take(largest + 1)), &mut into)?;
    Ok(if size > largest {
        Answer::TooLarge
    } else {
        Answer::Found
    })
}

#[allow(
    deprecated,
    reason = "the other provider takes minutes to build, and CMake on some targets"
)]
fn request(url: &str) -> Result<ureq::RequestBuilder<ureq::typestate::WithoutBody>> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("outwards/", env!("CARGO_PKG_VERSION")));
    let mut request = config.build().new_agent().get(url);
    if let Some(path) = env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|it| !it.is_empty()) {
        let headers = fs::read_to_string(path).context("cannot read DEBUGINFOD_HEADERS_FILE")?;
        for (name, value) in headers.lines().filter_map(|line| line.split_once(':')) {
            request = request.header(name.trim(), value.trim());
        }
    }
    Ok(request)
}
