//! `names LIBOUTWARDS.SO FILE...` names 1, 1,000 and 100,000 addresses of each file, with inlined
//! calls and demangling, and prints the time and memory of whole processes beside the peers'.

mod blaze;

use std::error::Error;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSection};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const COUNTS: [usize; 3] = [1, 1000, 100_000];
const HERE: &str = env!("CARGO_MANIFEST_DIR");

fn compile(source: &str, program: &Path, flags: &[&str]) -> Result<()> {
    let mut cc = Command::new("cc");
    cc.args([
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        &format!("{HERE}/src/{source}"),
        "-o",
    ]);
    let is_built = cc.arg(program).args(flags).status()?.success();
    is_built
        .then_some(())
        .ok_or(format!("cannot build {program:?}").into())
}

/// Random addresses of `.text`, one a line.
fn addresses(file: &str, count: usize) -> Result<String> {
    let bytes = fs::read(file)?;
    let elf = object::File::parse(&*bytes)?;
    let text = elf.section_by_name(".text").ok_or("no .text")?;
    let mut random = fastrand::Rng::with_seed(1);
    let line = |_| format!("{:#x}\n", text.address() + random.u64(..text.size()));
    Ok((0..count).map(line).collect())
}

/// Milliseconds, mebibytes, and the number of calls that had a line.
fn measure(work: &Path, command: &[&str]) -> Result<(f64, f64, usize)> {
    let output = Command::new(work.join("measure"))
        .args(command)
        .current_dir(work)
        .env("LD_LIBRARY_PATH", work)
        .env("DEBUGINFOD_URLS", "")
        .stdin(File::open(work.join("in"))?)
        .stdout(File::create(work.join("out"))?)
        .output()?;
    let figures = String::from_utf8(output.stderr)?;
    let last = figures.lines().last().filter(|_| output.status.success());
    let (time, memory) = last.and_then(|it| it.split_once(' ')).ok_or(&*figures)?;
    let has_line = |text: &&str| {
        let mut numbers = text.split(':').skip(1).map(str::parse::<u32>);
        matches!(numbers.next(), Some(Ok(1..)))
    };
    let lines = String::from_utf8_lossy(&fs::read(work.join("out"))?)
        .lines()
        .filter(has_line)
        .count();
    Ok((time.parse()?, memory.parse()?, lines))
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (library, files) = arguments
        .split_first()
        .ok_or("usage: names LIBOUTWARDS.SO FILE...")?;
    if library == "--blazesym" {
        return Ok(blaze::name(&files[0])?);
    }
    let (folder, own) = (tempfile::tempdir()?, std::env::current_exe()?);
    let (work, own) = (folder.path(), own.to_str().ok_or("a path is not text")?);
    fs::copy(library, work.join("liboutwards.so.0"))?;
    compile("measure.c", &work.join("measure"), &[])?;
    compile(
        "name.c",
        &work.join("outwards"),
        &[&format!("-I{HERE}/../../include"), library],
    )?;
    let flags = ["-DBACKTRACE", "-lbacktrace", "-l:libstdc++.a"];
    compile("name.c", &work.join("libbacktrace"), &flags)?;

    println!(
        "| File | Addresses | outwards | libbacktrace | blazesym | llvm-symbolizer | Best peer / outwards |"
    );
    for (file, count) in files
        .iter()
        .flat_map(|file| COUNTS.map(|count| (file, count)))
    {
        fs::write(work.join("in"), addresses(file, count)?)?;
        let contenders: [&[&str]; 4] = [
            &["./outwards", file],
            &["./libbacktrace", file],
            &[own, "--blazesym", file],
            &["llvm-symbolizer", "--obj", file],
        ];
        let mut best = [(f64::MAX, 0.0, 0); 4];
        for round in 0..5 {
            for (best, command) in best.iter_mut().zip(contenders) {
                // Long runs vary less.
                if round == 0 || best.0 < 1000.0 {
                    *best = Some(measure(work, command)?)
                        .filter(|it| it.0 < best.0)
                        .unwrap_or(*best);
                }
            }
        }
        let lines = best.map(|it| it.2);
        if lines[0] < lines[3] - lines[3] / 50 {
            return Err(format!("{file}: the numbers of calls with a line are {lines:?}").into());
        }
        let cells = best.map(|(time, memory, _)| format!("{time:.1} ms, {memory:.0} MiB"));
        let ratio = best[1..].iter().map(|it| it.0).fold(f64::MAX, f64::min) / best[0].0;
        let name = file.rsplit('/').next().unwrap_or(file);
        println!("| {name} | {count} | {} | {ratio:.1} |", cells.join(" | "));
    }
    Ok(())
}
