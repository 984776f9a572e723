//! Messages, progress, and where stacks are printed.

use crate::args::{Format, Printing};
use anyhow::{Context, Result, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use outwards::{Error, Printable, Style};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

/// It draws only on a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// One line on standard error, whatever bytes the names in it have.
pub fn say(message: impl Display) {
    let line = format!("outwards: {}\n", Printable(message.to_string().as_bytes()));
    let _ = BARS.suspend(|| io::stderr().write_all(line.as_bytes()));
}

pub fn shown(path: &Path) -> String {
    match path.as_os_str().as_bytes() {
        b"-" => "standard input".into(),
        path => Printable(path).to_string(),
    }
}

/// Such as "1 sample" or "2 samples".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A line of progress, which goes when it is dropped. The template is indicatif's.
pub fn progress(template: &str, total: Option<u64>) -> ProgressBar {
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Progress through so many bytes, if that is known.
pub fn transfer(what: String, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}",
        None => "{msg} {bytes}",
    };
    progress(template, total).with_message(what)
}

/// Prints stacks as the options say.
pub struct Printer {
    pub style: Style,
    pub file: File,
}

impl Printer {
    /// Without `-o`, they go to `default`.
    pub fn new(options: &Printing, default: impl AsFd) -> Result<Self> {
        let mut style = Style::from(match options.format.unwrap_or(Format::Text) {
            Format::Text => outwards::Format::Text,
            Format::Json => outwards::Format::Json,
            Format::Valgrind => outwards::Format::Valgrind,
            Format::Xml => outwards::Format::Xml,
        });
        style.keeps_start_up = options.all_frames;
        let file = match options.output.as_deref().filter(|&path| path != "-") {
            Some(path) => open_to_append(path)?,
            None => default.as_fd().try_clone_to_owned()?.into(),
        };
        Ok(Self { style, file })
    }

    pub fn appending_to(&self, path: &Path) -> Result<Self> {
        let (style, file) = (self.style, open_to_append(path)?);
        Ok(Self { style, file })
    }

    pub fn print(&self, report: &outwards::Report) -> Result<()> {
        let naming = progress("Naming frames {spinner}", None);
        report.look_up();
        drop(naming);
        match report.print(self.style, self.file.as_fd()) {
            Err(Error::Output) => bail!("cannot write the stacks; is the disk full?"),
            other => Ok(other?),
        }
    }
}

fn open_to_append(path: &Path) -> Result<File> {
    (File::options().append(true).create(true).open(path))
        .with_context(|| format!("cannot write to {}", shown(path)))
}
