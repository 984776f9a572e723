//! Traces in real programs, beside libunwind's. `preloaded.c` takes them.

use crate::harness::{self, Build, Run};
use std::fs;

const PYTHON: &str = "import ast, asyncio, decimal, inspect, json, pydoc, sqlite3
tree = ast.parse(inspect.getsource(inspect))
json.loads(json.dumps(ast.dump(tree)))
compile(ast.unparse(tree), '', 'exec')";

const CPP: &str = "#include <algorithm>
#include <map>
#include <string>
#include <vector>
bool f(std::map<std::string, std::vector<int>> m)
{ auto n = m; auto &v = n[\"a\"]; std::sort(v.begin(), v.end()); return n == m; }";

fn programs() -> [(&'static str, Run); 3] {
    let python = Run::tool("/usr/bin/python3").env("PYTHONMALLOC", "malloc");
    let compiler = Run::tool("g++").args(["-O2", "-S", "-xc++", "-", "-o", "-"]);
    let cargo = Run::tool(env!("CARGO")).current_dir(harness::root());
    [
        ("CPython", python.args(["-c", PYTHON])),
        ("cc1plus", compiler.stdin(CPP)),
        ("cargo", cargo.args(["tree", "--offline"])),
    ]
}

pub fn measure() {
    let preloaded =
        Build::shared_object(harness::root().join("benches/traces/preloaded.c")).build();
    let libraries = format!("{} libunwind.so.8", harness::shared_library().display());
    let results = harness::scratch().join("results");
    println!("program  at       traces  frames   sites  differ  outwards libunwind  speed-up");
    for at in ["malloc", "timer"] {
        for (name, program) in programs() {
            fs::write(&results, "").unwrap();
            let program = program.env("TRACE_WITH", &libraries).env("TRACE_AT", at);
            let program = program.env("TRACE_RESULTS", &results);
            program.preload_only(&preloaded).succeeds();
            // Each process adds a line, and the one that did the work has the most sites.
            let lines = fs::read_to_string(&results).unwrap();
            let figures = lines.lines().map(|line| {
                let numbers: Vec<f64> = line.split(' ').map(|it| it.parse().unwrap()).collect();
                <[f64; 6]>::try_from(numbers).unwrap()
            });
            let [traces, frames, sites, differing, ours, theirs] =
                figures.max_by(|a, b| a[2].total_cmp(&b[2])).unwrap();
            print!(
                "{name:9}{at:7}{traces:8}{:8.0}{sites:8}{differing:8}",
                frames / traces
            );
            println!("{ours:10.1}{theirs:10.1}{:9.1}x", theirs / ours);
        }
    }
}
