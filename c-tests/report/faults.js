// V8 learns from a fault that WebAssembly has read past its memory.
const section = (id, ...bytes) => [id, bytes.length, ...bytes];
const bytes = Uint8Array.of(
    0, 0x61, 0x73, 0x6d, 1, 0, 0, 0,
    ...section(1, 1, 0x60, 1, 0x7f, 1, 0x7f), // the type (i32) -> i32
    ...section(3, 1, 0), // a function of that type
    ...section(5, 1, 0, 1), // one page of memory
    ...section(7, 1, 1, 0x66, 0, 0), // exported as "f"
    ...section(10, 1, 7, 0, 0x20, 0, 0x28, 2, 0, 0x0b), // loads from its argument
);
try {
    new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports.f(1 << 20);
} catch (error) {
    console.log(error.message);
}
