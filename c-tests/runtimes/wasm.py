"""Aborts beneath two WebAssembly functions, which Wasmtime publishes as the argument says."""

import os
import sys

import wasmtime

TEXT = """(module
    (import "" "abort" (func $abort))
    (func $inner_wasm call $abort)
    (func $outer_wasm (export "run") call $inner_wasm call $inner_wasm))"""

config = wasmtime.Config()
if sys.argv[1] == "gdb":
    config.debug_info = True
else:
    config.profiler = sys.argv[1]
store = wasmtime.Store(wasmtime.Engine(config))
abort = wasmtime.Func(store, wasmtime.FuncType([], []), os.abort)
instance = wasmtime.Instance(store, wasmtime.Module(store.engine, TEXT), [abort])
run = instance.exports(store)["run"]
assert isinstance(run, wasmtime.Func)
run(store)
