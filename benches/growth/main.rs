//! Shows how time and memory grow with libraries, files, processes, registrations and threads.

#[path = "../../tests/c/harness/mod.rs"]
pub mod harness;

use harness::{Build, root};

fn main() {
    let source = |name| root().join("benches/growth").join(name);
    // The id is the plugin's mark.
    for (name, id) in [("with-id.so", "0x67726f7774686d6b"), ("no-id.so", "none")] {
        let plugin = Build::shared_object(source("plugin.c")).name(name);
        plugin.flag(format!("-Wl,--build-id={id}")).build();
    }
    let program = Build::program(source("measure.c")).name("growth").build();
    print!("{}", program.run().timeout(600).succeeds());
    let program = Build::program(source("perf_map.c")).build();
    print!("{}", program.run().timeout(600).succeeds());
}
