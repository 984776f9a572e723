//! Compiles programs and fixtures.

use super::{Run, archive, fresh_dir, library_dir, root, scratch, source, target};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// How the output reaches the library.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Link {
    /// Linked to `liboutwards.so`, even if it names none of its symbols.
    Shared,
    /// Linked to `liboutwards.a`.
    Archive,
    /// Not linked; [`Artifact::run`] preloads the library.
    Preload,
    /// Not at all.
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Program,
    SharedObject,
    Object,
}

/// Tail calls are off so that each call in the source has a frame. Later flags override these.
const DEFAULT_FLAGS: [&str; 9] = [
    "-O2",
    "-g",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-D_GNU_SOURCE",
    "-pthread",
    "-fasynchronous-unwind-tables",
    "-fno-optimize-sibling-calls",
];

/// Flags for code that has no unwind table of any kind.
pub const NO_TABLES: [&str; 3] = [
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-g0",
];

/// Flags for code that has only a `.debug_frame`, and no frame pointer.
pub const NO_EH_FRAME: [&str; 3] = [
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-fomit-frame-pointer",
];

/// One run of the compiler. Sources are named relative to `c-tests/`; `include/` and
/// `c-tests/support/` are on the include path. A C++ source selects the C++ compiler.
#[derive(Clone)]
#[must_use]
pub struct Build {
    kind: Kind,
    link: Link,
    sources: Vec<PathBuf>,
    flags: Vec<OsString>,
    compiler: Option<OsString>,
    name: Option<PathBuf>,
}

impl Build {
    /// A program, linked to the shared library and to what it uses of `c-tests/support/`.
    pub fn program(first_source: impl AsRef<Path>) -> Self {
        Self::new(Kind::Program, Link::Shared).source(first_source)
    }

    /// A shared object `STEM.so`, linked to neither.
    pub fn shared_object(first_source: impl AsRef<Path>) -> Self {
        Self::new(Kind::SharedObject, Link::None).source(first_source)
    }

    /// An object file `STEM.o`, to give to [`Build::source`].
    pub fn object(only_source: impl AsRef<Path>) -> Self {
        Self::new(Kind::Object, Link::None).source(only_source)
    }

    fn new(kind: Kind, link: Link) -> Self {
        Self {
            kind,
            link,
            sources: Vec::new(),
            flags: Vec::new(),
            compiler: None,
            name: None,
        }
    }

    /// Adds a source, an object file or a shared object.
    pub fn source(mut self, path: impl AsRef<Path>) -> Self {
        self.sources.push(source(path));
        self
    }

    /// Adds a compiler or linker flag. Flags follow the sources, so `-lNAME` works.
    pub fn flag(self, flag: impl AsRef<OsStr>) -> Self {
        self.flags([flag])
    }

    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.flags
            .extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Uses this command, such as `clang`, in place of the target's compiler.
    pub fn compiler(mut self, command: impl AsRef<OsStr>) -> Self {
        self.compiler = Some(command.as_ref().to_owned());
        self
    }

    pub fn link(mut self, link: Link) -> Self {
        self.link = link;
        self
    }

    /// Names the output, relative to [`scratch`].
    pub fn name(mut self, name: impl AsRef<Path>) -> Self {
        self.name = Some(name.as_ref().to_owned());
        self
    }

    /// Compiles, or fails the test with the compiler's messages.
    #[track_caller]
    pub fn build(&self) -> Artifact {
        let (extension, kind_flags): (_, &[_]) = match self.kind {
            Kind::Program => ("", &[]),
            Kind::SharedObject => ("so", &["-shared", "-fPIC"]),
            Kind::Object => ("o", &["-c", "-fPIC"]),
        };
        let default_name = self.sources[0].with_extension(extension);
        let default_name = Path::new(default_name.file_name().unwrap());
        let path = scratch().join(self.name.as_deref().unwrap_or(default_name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();

        let mut compiler = self
            .command()
            .args(kind_flags)
            .arg("-o")
            .arg(&path)
            .args(&self.sources);
        if self.kind == Kind::Program {
            compiler = compiler.arg(&*SUPPORT);
        }
        compiler
            .args(self.link_flags())
            .args(&self.flags)
            .succeeds();
        Artifact {
            path,
            link: self.link,
        }
    }

    fn command(&self) -> Run {
        let is_cpp = |path: &PathBuf| path.extension().is_some_and(|e| e == "cc" || e == "cpp");
        let chosen = target::chosen_compiler(self.sources.iter().any(is_cpp));
        let compiler = match self.compiler.as_ref().or(chosen.as_ref()) {
            Some(command) => Run::tool(command),
            None => {
                let tool = target::toolchain()
                    .cpp(self.sources.iter().any(is_cpp))
                    .no_default_flags(true)
                    .get_compiler();
                let command = tool.to_command();
                Run::tool(command.get_program()).args(command.get_args())
            }
        };
        compiler
            .args(DEFAULT_FLAGS)
            .arg("-I")
            .arg(root().join("include"))
            .arg("-I")
            .arg(source("support"))
            .timeout(600)
    }

    fn link_flags(&self) -> Vec<OsString> {
        match self.link {
            Link::Shared => vec![
                "-Wl,--push-state,--no-as-needed".into(),
                super::shared_library().into(),
                "-Wl,--pop-state,-rpath".into(),
                "-Xlinker".into(),
                library_dir().into(),
            ],
            Link::Archive => vec![archive().into()],
            Link::Preload | Link::None => Vec::new(),
        }
    }
}

/// `c-tests/support/*.c` as an archive, built once with the default flags.
static SUPPORT: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = fresh_dir("support");
    let mut sources: Vec<_> = fs::read_dir(source("support"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|e| e == "c"))
        .collect();
    sources.sort();
    Build::new(Kind::Object, Link::None)
        .command()
        .args(["-c", "-fPIE"])
        .args(&sources)
        .current_dir(&dir)
        .succeeds();
    let objects = sources
        .iter()
        .map(|path| dir.join(path.file_name().unwrap()).with_extension("o"));
    let library = dir.join("libsupport.a");
    Run::tool(target::toolchain().get_archiver().get_program())
        .arg("rcs")
        .arg(&library)
        .args(objects)
        .succeeds();
    library
});

/// A built file. It serves wherever a path does.
pub struct Artifact {
    path: PathBuf,
    link: Link,
}

impl Artifact {
    pub fn run(&self) -> Run {
        let run = Run::program(&self.path);
        match self.link {
            Link::Preload => run.preload(),
            _ => run,
        }
    }
}

impl Deref for Artifact {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for Artifact {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<OsStr> for Artifact {
    fn as_ref(&self) -> &OsStr {
        self.path.as_os_str()
    }
}
