use alloc::vec;
use alloc::vec::Vec;

use zlib_rs::{DeflateConfig, Strategy};

use super::*;

/// Bytes with a skewed distribution, so that some codes are long, and repeats at every distance.
fn contents(random: &mut fastrand::Rng) -> Vec<u8> {
    let (mut bytes, size) = (Vec::new(), random.usize(..1 << 17) >> random.u32(..12));
    while bytes.len() < size {
        let distance = random.usize(..WINDOW) >> random.u32(..15);
        if random.u8(..4) == 0 && (1..=bytes.len()).contains(&distance) {
            for _ in 0..random.usize(..600) >> random.u32(..8) {
                bytes.push(bytes[bytes.len() - distance]);
            }
        } else {
            bytes.push(random.u8(..) >> random.u32(..).trailing_ones().abs_diff(7).min(7));
        }
    }
    bytes
}

fn deflated(random: &mut fastrand::Rng, bytes: &[u8]) -> Vec<u8> {
    let strategies = [
        Strategy::Default,
        Strategy::Fixed,
        Strategy::HuffmanOnly,
        Strategy::Rle,
    ];
    let config = DeflateConfig {
        level: random.i32(0..=9),
        mem_level: random.i32(1..=9),
        strategy: strategies[random.usize(..8).saturating_sub(4)],
        ..DeflateConfig::default()
    };
    let mut room = vec![0; 2 * bytes.len() + 64];
    zlib_rs::compress_slice(&mut room, bytes, config).0.to_vec()
}

/// Inflates one stream in steps of random size, resuming after each.
fn inflated(random: &mut fastrand::Rng, input: &[u8], limit: usize) -> Option<Vec<u8>> {
    let (mut state, mut output) = (State::START, Vec::new());
    while output.len() <= limit {
        let wanted = output.len()..output.len() + random.usize(1..20_000);
        output.resize(wanted.end + SLACK, 0);
        let mut inflater = Inflater::resume(&state)?;
        // SAFETY: the vector is that long.
        let length = unsafe { inflater.inflate(input, output.as_mut_ptr(), wanted) }?;
        output.truncate(length);
        state = *inflater.state();
        if state.is_at_end() {
            return Some(output);
        }
    }
    None
}

#[test]
fn streams_are_inflated_and_damage_is_noticed() {
    let random = &mut fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let bytes = contents(random);
        let mut input = deflated(random, &bytes);
        assert!(inflated(random, &input, bytes.len()) == Some(bytes.clone()));
        let (cut, bit) = (random.usize(..input.len()), random.u32(..8));
        assert!(inflated(random, &input[..cut], bytes.len()).is_none());
        // A few bits are padding.
        input[cut] ^= 1 << bit;
        assert!(inflated(random, &input, bytes.len()).is_none_or(|output| output == bytes));
    }
}
