//! Times the unwinding of the recordings of `tests/samples`, beside framehop and libunwind.

mod peers;
mod timing;

fn main() {
    recordings::for_each_recording(timing::beside_peers);
}
