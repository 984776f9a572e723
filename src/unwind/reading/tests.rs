//! x86-64 code, assembled by hand, whose frames are known.

use super::machine::{Base, Value};
use super::recipe::Recipe;
use super::{Effort, Reader};
use crate::arch::effect::InstructionSet;
use crate::arch::{Arch, x86_64::X86_64};

const START: u64 = 0x10_0000;
const SP: u8 = X86_64::SP;
const BP: u8 = X86_64::FP;
const BX: u8 = 3;

/// The bytes of hexadecimal text, and the address that its `>` marks.
fn assemble(text: &str) -> (Vec<u8>, u64) {
    let (mut bytes, mut mark) = (Vec::new(), START);
    for word in text.split_whitespace() {
        if word == ">" {
            mark = START + bytes.len() as u64;
            continue;
        }
        let pairs = (0..word.len()).step_by(2);
        bytes.extend(pairs.map(|at| u8::from_str_radix(&word[at..at + 2], 16).unwrap()));
    }
    (bytes, mark)
}

fn memory(bytes: &[u8]) -> impl FnMut(u64, &mut [u8]) -> usize {
    move |address, into| {
        let rest = usize::try_from(address.wrapping_sub(START))
            .ok()
            .and_then(|at| bytes.get(at..));
        let count = rest.map_or(0, <[u8]>::len).min(into.len());
        into[..count].copy_from_slice(&rest.unwrap_or_default()[..count]);
        count
    }
}

fn x86_64() -> &'static InstructionSet {
    X86_64::INSTRUCTIONS.unwrap()
}

fn read_as(set: &'static InstructionSet, text: &str, in_call: bool) -> Option<Recipe> {
    let (bytes, mark) = assemble(text);
    Reader::new(set, &mut memory(&bytes), Effort::Thorough).read(mark, in_call)
}

fn read(text: &str) -> Recipe {
    read_as(x86_64(), text, false).unwrap()
}

fn sum(register: u8, offset: i64) -> Value {
    Value::of(Base::Register(register)).plus(offset)
}

fn word(register: u8, at: i32) -> Value {
    Value::of(Base::Word { register, at })
}

#[test]
fn saved_registers_are_found_in_prologue_and_body() {
    // push %rbp; push %rbx; sub $24,%rsp; xor %ebx,%ebx; add $24,%rsp; pop %rbx; pop %rbp; ret
    let recipe = read("55 > 53 4883ec18 31db 4883c418 5b 5d c3");
    assert_eq!(
        (recipe.cfa, recipe.return_address),
        (sum(SP, 16), word(SP, 8))
    );
    assert_eq!(recipe.registers[..2], [(BX, sum(BX, 0)), (BP, word(SP, 0))]);
    let recipe = read("55 53 4883ec18 31db > 4883c418 5b 5d c3");
    assert_eq!(
        recipe.registers[..2],
        [(BX, word(SP, 24)), (BP, word(SP, 32))]
    );
}

#[test]
fn a_push_that_is_yet_to_come_is_not_read_through_the_frame_pointer() {
    // push %rbp; mov %rsp,%rbp; push %rbx; sub %rdi,%rsp; mov -8(%rbp),%rbx; leave; ret
    let recipe = read("55 4889e5 > 53 4829fc 488b5df8 c9 c3");
    assert_eq!(
        (recipe.cfa, recipe.registers[0]),
        (sum(BP, 16), (BX, sum(BX, 0)))
    );
}

#[test]
fn a_realigned_stack_is_left_through_its_saved_pointer() {
    // mov %rsp,%rax; and $-64,%rsp; mov %rax,8(%rsp); mov 8(%rsp),%rsp; ret
    assert_eq!(
        read("> 4889e0 4883e4c0 4889442408 488b642408 c3").cfa,
        sum(SP, 8)
    );
    assert_eq!(
        read("4889e0 4883e4c0 > 4889442408 488b642408 c3").cfa,
        sum(0, 8)
    );
    assert_eq!(
        read("4889e0 4883e4c0 4889442408 > 488b642408 c3").cfa,
        word(SP, 8).plus(8)
    );
}

#[test]
fn a_probing_loop_ends_at_its_limit() {
    // lea -0x3000(%rsp),%r11; 1: sub $0x1000,%rsp; cmp %r11,%rsp; jne 1b; add $0x3000,%rsp; ret
    let [limit, step, rest] = [
        "4c8d9c2400d0ffff",
        "4881ec00100000 4c39dc",
        "75f4 4881c400300000 c3",
    ];
    assert_eq!(read(&format!("> {limit} {step} {rest}")).cfa, sum(SP, 8));
    assert_eq!(
        read(&format!("{limit} {step} > {rest}")).cfa,
        sum(11, 0x3008)
    );
}

#[test]
fn the_first_entry_of_a_plt_has_two_words_for_the_resolver() {
    // push GOT+8(%rip); jmp *GOT+16(%rip)
    assert_eq!(read("> ff3502100000 ff2504100000").cfa, sum(SP, 16));
    assert_eq!(read("ff3502100000 > ff2504100000").cfa, sum(SP, 24));
}

#[test]
fn an_indirect_jump_is_a_tail_call_only_after_an_epilogue() {
    // pop %rbx; jmp *%rax; pop %rbx; ret
    assert_eq!(read("5b > ffe0 5b c3").cfa, sum(SP, 8));
    // add %rdx,%rax; jmp *%rax; pop %rbx; ret
    assert_eq!(read("4801d0 > ffe0 5b c3").cfa, sum(SP, 16));
}

#[test]
fn a_call_that_never_returns_does_not_lead_into_the_next_function() {
    // push %rbx; sub $16,%rsp; call elsewhere; next: xor %eax,%eax; ret
    let recipe = read_as(x86_64(), "53 4883ec10 e800001000 > 31c0 c3", true).unwrap();
    assert_eq!(
        (recipe.cfa, recipe.registers[0]),
        (sum(SP, 32), (BX, word(SP, 16)))
    );
    // The same call with no entry before it, then another function's epilogue, then the callee.
    assert_eq!(read_as(x86_64(), "e802000000 > 5b c3 0f0b", true), None);
}

#[test]
fn a_cold_block_has_the_frame_of_the_branch_that_leads_to_it() {
    // cold: push %rax; push %rax; call 1f; 1: ud2; push %rbx; je cold; pop %rbx; ret
    let recipe = read_as(
        x86_64(),
        "50 50 e800000000 > 0f0b 53 0f84f0ffffff 5b c3",
        true,
    )
    .unwrap();
    assert_eq!(
        (recipe.cfa, recipe.register(BX)),
        (sum(SP, 32), Some(word(SP, 16)))
    );
}

#[test]
fn a_switch_of_stacks_keeps_to_the_one_that_it_leaves() {
    // push %rbx; mov %rsp,(%rdi); mov (%rsi),%rsp; pop %rbx; ret
    assert_eq!(read("53 > 488927 488b26 5b c3").cfa, sum(SP, 16));
    assert_eq!(read("53 488927 > 488b26 5b c3").cfa, sum(SP, 16));
}

#[test]
fn vector_instructions_unknown_to_the_decoder_are_stepped_over() {
    // kmovd %k0,%ebx; vprotd $14,%xmm4,%xmm5; kmovq 8(%rsp),%k1; ret
    let recipe = read("> c5fb93d8 8fe878c2ec0e c4e1f8904c2408 c3");
    assert_eq!((recipe.cfa, recipe.registers[0].0), (sum(SP, 8), BP));
}

#[test]
fn calls_of_every_length_are_seen_before_an_address() {
    let follows_call = |text| {
        let (bytes, mark) = assemble(text);
        super::calls::Before::read(x86_64(), &mut memory(&bytes), mark).any_call(&mut |_| true)
    };
    let calls = [
        "ffd0 >",
        "41ff5008 >",
        "e810000000 >",
        "ff1500100000 >",
        "41ff942400010000 >",
    ];
    assert!(calls.into_iter().all(follows_call));
    assert!(
        !["> c3", "ffe0 >", "e910000000 >", "ffd0 90 >"]
            .into_iter()
            .any(follows_call)
    );
}

#[test]
fn random_bytes_are_read_without_a_fault() {
    let mut random = fastrand::Rng::with_seed(1);
    let common = assemble("50 53 55 58 5b 5d 48 48 89 8b 83 c4 ec e5 e8 eb 74 75 ff e0 c9 c3 00").0;
    let mut found = 0;
    for _ in 0..2000 {
        let mut byte = || match random.bool() {
            true => random.u8(..),
            false => common[random.usize(..common.len())],
        };
        let bytes: Vec<u8> = (0..300).map(|_| byte()).collect();
        let address = START + random.u64(..310);
        let recipe = Reader::new(x86_64(), &mut memory(&bytes), Effort::Thorough)
            .read(address, random.bool());
        found += usize::from(recipe.is_some());
    }
    assert!(found > 100, "{found}");
}
