//! Traces in real programs, beside libunwind's. `preloaded.c` takes them.

use crate::harness::{self, Build, Run};
use serde::{Deserialize, Serialize};
use std::fs;

const ROUNDS: usize = 5;

const PYTHON: &str = "import ast, asyncio, decimal, inspect, json, pydoc, sqlite3
for module in [inspect, pydoc, ast, json.decoder] * 3:
    tree = ast.parse(inspect.getsource(module))
    json.loads(json.dumps(ast.dump(tree)))
    compile(ast.unparse(tree), '', 'exec')";

const CPP: &str = "#include <map>
#include <regex>
bool f(std::map<std::string, std::vector<int>> m)
{ auto n = m; auto &v = n[\"a\"]; std::sort(v.begin(), v.end());
  return n == m && std::regex_match(m.begin()->first, std::regex(\"a+\")); }";

const SQL: &str = "create table t as with recursive n(i) as (select 1 union all select i + 1 from n
  where i < 400000) select i, i * 7919 % 1009 as k, printf('%x-%d', i, i % 97) as s from n;
create index by_s on t(s, k);
select count(*) from (select k, group_concat(s), avg(i) from t group by k order by 2);
select count(*) from t a join t b on a.s = b.s where a.s like '%1%';";

const PERL: &str = r#"use Data::Dumper; use Text::Wrap;
for (1..30000) { $h{$_ % 500} = [sort map { sprintf "%x", $_ * 7919 % 1009 } $_..$_ + 20];
  wrap("", "", Dumper($h{1}) =~ s/\s+/ /gr) }"#;

fn programs() -> [(&'static str, Run); 5] {
    let python = Run::tool("/usr/bin/python3").env("PYTHONMALLOC", "malloc");
    let compiler = |name| Run::tool(name).args(["-O2", "-S", "-xc++", "-", "-o", "-"]);
    [
        ("CPython", python.args(["-c", PYTHON])),
        ("GCC", compiler("g++").stdin(CPP)),
        ("Clang", compiler("clang++").stdin(CPP)),
        ("SQLite", Run::tool("sqlite3").stdin(SQL)),
        ("Perl", Run::tool("perl").args(["-e", PERL])),
    ]
}

/// The times are nanoseconds a frame.
#[derive(Serialize, Deserialize)]
pub struct Profiled {
    pub program: String,
    pub at: String,
    traces: f64,
    frames: f64,
    pub outwards: f64,
    pub libunwind: f64,
}

pub fn measure() -> Vec<Profiled> {
    let preloaded =
        Build::shared_object(harness::root().join("benches/traces/preloaded.c")).build();
    let libraries = format!("{} libunwind.so.8", harness::shared_library().display());
    let results = harness::scratch().join("results");
    let run = |(name, program): (&str, Run), at: &str| {
        fs::write(&results, "").unwrap();
        let program = program.env("TRACE_WITH", &libraries).env("TRACE_AT", at);
        let program = program.env("TRACE_RESULTS", &results);
        program.preload_only(&preloaded).succeeds();
        // Each process adds a line, and the one that did the work has the most traces.
        let lines = fs::read_to_string(&results).unwrap();
        let figures = lines.lines().map(|line| {
            let numbers: Vec<f64> = line.split(' ').map(|it| it.parse().unwrap()).collect();
            <[f64; 4]>::try_from(numbers).unwrap()
        });
        let [traces, frames, outwards, libunwind] =
            figures.max_by(|a, b| a[0].total_cmp(&b[0])).unwrap();
        Profiled {
            program: name.into(),
            at: at.into(),
            traces,
            frames,
            outwards,
            libunwind,
        }
    };
    let mut medians = Vec::new();
    println!("program  at       traces  frames  outwards libunwind  speed-up");
    for at in ["timer", "malloc"] {
        let all = (0..ROUNDS).flat_map(|_| programs()).map(|it| run(it, at));
        let mut all = Vec::from_iter(all);
        for (name, _) in programs() {
            let mut own = Vec::from_iter(all.extract_if(.., |it| it.program == name));
            own.sort_by(|a, b| a.speed_up().total_cmp(&b.speed_up()));
            let it = own.swap_remove(ROUNDS / 2);
            print!("{name:9}{at:7}{:8}{:8.0}", it.traces, it.frames / it.traces);
            println!(
                "{:10.1}{:10.1}{:9.1}x",
                it.outwards,
                it.libunwind,
                it.speed_up()
            );
            medians.push(it);
        }
    }
    medians
}

impl Profiled {
    pub fn speed_up(&self) -> f64 {
        self.libunwind / self.outwards
    }
}
