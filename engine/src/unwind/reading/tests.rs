//! Code, assembled by hand, whose frames are known.

use super::inferred_rule::InferredRule;
use super::value::{Base, Operand, Value};
use super::{Effort, Reader};
use crate::arch::effect::InstructionSet;
use crate::arch::{Arch, aarch64::Aarch64, i386::I386, x86_64::X86_64};
use crate::space::{Key, KeyRange, Module, Space};
use crate::unwind::{Position, rule::Rule};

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

fn read_as(set: &'static InstructionSet, text: &str, in_call: bool) -> Option<InferredRule> {
    let (bytes, mark) = assemble(text);
    Reader::new(set, &mut memory(&bytes), Effort::Thorough).read(mark, in_call)
}

fn read(text: &str) -> InferredRule {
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
    let inferred = read("55 > 53 4883ec18 31db 4883c418 5b 5d c3");
    assert_eq!(
        (inferred.cfa, inferred.return_address),
        (sum(SP, 16), word(SP, 8))
    );
    assert_eq!(
        inferred.registers[..2],
        [(BX, sum(BX, 0)), (BP, word(SP, 0))]
    );
    let inferred = read("55 53 4883ec18 31db > 4883c418 5b 5d c3");
    assert_eq!(
        inferred.registers[..2],
        [(BX, word(SP, 24)), (BP, word(SP, 32))]
    );
}

#[test]
fn a_push_that_is_yet_to_come_is_not_read_through_the_frame_pointer() {
    // push %rbp; mov %rsp,%rbp; push %rbx; sub %rdi,%rsp; mov -8(%rbp),%rbx; leave; ret
    let inferred = read("55 4889e5 > 53 4829fc 488b5df8 c9 c3");
    assert_eq!(
        (inferred.cfa, inferred.registers[0]),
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
fn a_frame_of_a_computed_size_is_released_by_that_size() {
    // mov %rsp,%r11; and $31,%r11; add $64,%r11; sub %r11,%rsp; mov %r11,8(%rsp)
    let prologue = "4989e3 4983e31f 4983c340 4c29dc 4c895c2408";
    // mov 8(%rsp),%r11; add %r11,%rsp; ret
    let epilogue = "4c8b5c2408 4c01dc c3";
    assert_eq!(read(&format!("> {prologue} {epilogue}")).cfa, sum(SP, 8));
    let raised = Value::of(Base::Raised(Operand {
        register: SP,
        at: Some(8),
    }));
    assert_eq!(
        read(&format!("{prologue} > {epilogue}")).cfa,
        raised.plus(8)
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
    let inferred = read_as(x86_64(), "53 4883ec10 e800001000 > 31c0 c3", true).unwrap();
    assert_eq!(
        (inferred.cfa, inferred.registers[0]),
        (sum(SP, 32), (BX, word(SP, 16)))
    );
    // The same call with no entry before it, then another function's epilogue, then the callee.
    assert_eq!(read_as(x86_64(), "e802000000 > 5b c3 0f0b", true), None);
}

#[test]
fn a_cold_block_has_the_frame_of_the_branch_that_leads_to_it() {
    // cold: push %rax; push %rax; call 1f; 1: ud2; push %rbx; je cold; pop %rbx; ret
    let inferred = read_as(
        x86_64(),
        "50 50 e800000000 > 0f0b 53 0f84f0ffffff 5b c3",
        true,
    )
    .unwrap();
    assert_eq!(
        (inferred.cfa, inferred.register(BX)),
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
    let inferred = read("> c5fb93d8 8fe878c2ec0e c4e1f8904c2408 c3");
    assert_eq!((inferred.cfa, inferred.registers[0].0), (sum(SP, 8), BP));
}

#[test]
fn code_from_a_client_is_read_in_copies() {
    struct Client {
        code: Vec<u8>,
        thread_sp: u64,
    }
    impl Space for Client {
        fn read(&mut self, _: u64, _: &mut [u8]) -> bool {
            false
        }
        fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
            let here = psm::stack_pointer() as u64;
            assert!(here.abs_diff(self.thread_sp) < 1 << 16, "on another stack");
            memory(&self.code)(address, into)
        }
        fn calls_client(&self) -> bool {
            true
        }
        fn module(&mut self, _: u64) -> Option<Module> {
            None
        }
        fn key(&mut self, _: u64) -> Option<Key> {
            None
        }
        fn checked_keys(&self) -> KeyRange {
            KeyRange::NONE
        }
    }
    // Several blocks of `inc %eax`, then pop %rbx; ret
    let mut client = Client {
        code: assemble(&("ffc0 ".repeat(2000) + "5b c3")).0,
        thread_sp: psm::stack_pointer() as u64,
    };
    let at = Position {
        ip: START + 500,
        sp: 0,
        fp: 0,
        is_exact: true,
    };
    let mut rule = Rule::blank();
    super::rule_at::<X86_64>(&mut client, at, &mut rule).unwrap();
    assert_eq!(rule.head.cfa.offset, 16);
}

#[test]
fn calls_of_every_length_are_seen_before_an_address() {
    let follows_call = |text| {
        let (bytes, mark) = assemble(text);
        super::calls::PrecedingBytes::read(x86_64(), &mut memory(&bytes), mark)
            .any_call(&mut |_| true)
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
fn i386_callees_release_arguments_and_find_their_own_address() {
    let read = |text, in_call| read_as(I386::INSTRUCTIONS.unwrap(), text, in_call).unwrap();
    // push %ebx; push %eax; call 1f; inc %ebx; pop %ebx; ret; 1: ret $4
    let inferred = read("53 50 e803000000 > 43 5b c3 c20400", true);
    assert_eq!(
        (inferred.cfa, inferred.register(BX)),
        (sum(I386::SP, 12), Some(word(I386::SP, 4)))
    );
    // mov %ebx,%edx; call 1f; mov 16,%eax; ret; 1: mov (%esp),%ebx; ret
    let inferred = read("> 89da e806000000 a110000000 c3 8b1c24 c3", false);
    assert_eq!(
        (inferred.cfa, inferred.register(BX)),
        (sum(I386::SP, 4), None)
    );
}

/// Reads AArch64 code, written as disassemblers show its words.
fn read_aarch64(text: &str, in_call: bool) -> InferredRule {
    let in_memory = |word| match u32::from_str_radix(word, 16) {
        Ok(bits) => format!("{:08x} ", bits.swap_bytes()),
        Err(_) => format!("{word} "),
    };
    let text: String = text.split_whitespace().map(in_memory).collect();
    read_as(Aarch64::INSTRUCTIONS.unwrap(), &text, in_call).unwrap()
}

#[test]
fn aarch64_return_addresses_move_between_link_register_and_stack() {
    let (sp, link) = (Aarch64::SP, 30);
    // paciasp; stp x29,x30,[sp,#-32]!; mov x29,sp; str x19,[sp,#16]; blr x1
    let prologue = "d503233f a9be7bfd 910003fd f9000bf3 d63f0020";
    // ldr x19,[sp,#16]; ldp x29,x30,[sp],#32; autiasp; ret
    let epilogue = "f9400bf3 a8c27bfd d50323bf d65f03c0";
    let inferred = read_aarch64(&format!("> {prologue} {epilogue}"), false);
    assert_eq!(
        (inferred.cfa, inferred.return_address),
        (sum(sp, 0), sum(link, 0))
    );
    // With no epilogue, the function is read from its entry.
    for rest in [epilogue, "d4200000"] {
        let inferred = read_aarch64(&format!("{prologue} > {rest}"), true);
        assert_eq!(
            (inferred.cfa, inferred.return_address),
            (sum(sp, 32), word(sp, 8))
        );
        assert_eq!(inferred.register(19), Some(word(sp, 16)));
    }
    // A PLT's first entry: stp x16,x30,[sp,#-16]!; adrp x16; ldr x17,[x16,#8]; add x16; br x17
    let inferred = read_aarch64("a9bf7bf0 90000010 > f9400611 91002210 d61f0220", false);
    assert_eq!(
        (inferred.cfa, inferred.return_address),
        (sum(sp, 16), sum(link, 0))
    );
}

#[test]
fn random_code_is_read_without_a_fault() {
    let x86 = "50 53 55 58 5b 5d 48 4889e5 4883c408 488b0424 e8 eb 74 75 ffe0 ff2500 c9 c3 0000";
    let aarch64 = "fd7bbea9 fd030091 fd7bc2a8 c0035fd6 20003fd6 20001fd6 61000054 fcffff97";
    let sets = [
        (X86_64::INSTRUCTIONS, x86),
        (I386::INSTRUCTIONS, x86),
        (Aarch64::INSTRUCTIONS, aarch64),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (set, common) in sets {
        let (set, common) = (set.unwrap(), Vec::from_iter(common.split_whitespace()));
        let unit = usize::from(set.alignment);
        let mut found = 0;
        for _ in 0..1000 {
            let mut piece = || match random.bool() {
                true => random.u32(..).to_le_bytes()[..unit].to_vec(),
                false => assemble(common[random.usize(..common.len())]).0,
            };
            let bytes: Vec<u8> = (0..150).flat_map(|_| piece()).collect();
            let address = START + (random.usize(..160) * unit) as u64;
            let mut memory = memory(&bytes);
            let mut reader = Reader::new(set, &mut memory, Effort::Thorough);
            found += usize::from(reader.read(address, random.bool()).is_some());
        }
        assert!(found > 50, "{found}");
    }
}

#[test]
fn code_at_the_last_addresses_is_read_without_an_overflow() {
    for distance in [0, 1, 5, 100, 4096, 4100, 9000] {
        // An endless run of `nop`, or of `ud2`, which only a search for branches can explain.
        for fill in [[0x90, 0x90], [0x0f, 0x0b]] {
            let mut memory = |address: u64, into: &mut [u8]| {
                into.fill(fill[0]);
                let odd = into.iter_mut().skip(1 - address as usize % 2).step_by(2);
                odd.for_each(|byte| *byte = fill[1]);
                into.len()
            };
            let mut reader = Reader::new(x86_64(), &mut memory, Effort::Thorough);
            assert!(reader.read(u64::MAX - distance, true).is_none());
        }
    }
}
