//! Runs the effects of instructions on symbolic values.

use super::value::{Base, Operand, Value};
use crate::arch::effect::{Effect, InstructionSet, Reg, SCRATCH, Sum, Width};
use crate::sys::private::{Private, Vec};

/// Stores past this many are forgotten, unless they save a register.
const ORDINARY_STORES: usize = 48;
const ALL_STORES: usize = 96;

/// The stack pointer went from `from` to `to` when `by` was taken from it.
#[derive(Clone, Copy)]
struct Lowering {
    from: Value,
    by: Value,
    to: Value,
}

/// The registers, and the words stored on the stack, along one path through the code.
#[derive(Clone)]
pub struct Machine {
    set: &'static InstructionSet,
    registers: [Value; SCRATCH as usize + 1],
    /// Addresses and their contents.
    stores: Vec<(Value, Value)>,
    /// The initial frame pointer less the initial stack pointer, if that is known.
    frame_height: Option<i64>,
    lowering: Option<Lowering>,
    opaque_values: u32,
    /// The stack pointer, since it was stored outside the stack as a coroutine switch does.
    parked: Option<Value>,
}

impl Machine {
    pub fn new(set: &'static InstructionSet) -> Self {
        let registers = core::array::from_fn(|number| Value::of(Base::Register(number as Reg)));
        Self {
            set,
            registers,
            stores: Vec::new_in(Private),
            frame_height: None,
            lowering: None,
            opaque_values: 0,
            parked: None,
        }
    }

    pub fn get(&self, register: Reg) -> Value {
        self.registers
            .get(usize::from(register))
            .copied()
            .unwrap_or(Value::of(Base::Computed))
    }

    pub fn sp(&self) -> Value {
        self.get(self.set.stack_pointer)
    }

    pub fn put(&mut self, register: Reg, mut value: Value) {
        if register == self.set.stack_pointer {
            // The code after a switch of stacks runs on this one again when it is resumed.
            if self.parked == Some(self.sp()) && !self.is_on_stack(value) {
                return;
            }
            if !value.is_definite() {
                value = self.opaque();
            }
        }
        if let Some(slot) = self.registers.get_mut(usize::from(register)) {
            *slot = value;
        }
    }

    pub fn clobber(&mut self, register: Reg) {
        let value = self.opaque();
        self.put(register, value);
    }

    /// A machine that starts here. It keeps only what helps to follow jumps and to match stores
    /// with loads, because other paths may lead here with other values.
    pub fn restarted(&self) -> Self {
        let mut fresh = Self::new(self.set);
        for (register, value) in fresh.registers.iter_mut().zip(self.registers) {
            if let Base::Zero | Base::Global(_) | Base::Element { .. } | Base::Computed = value.base
            {
                *register = value;
            }
        }
        fresh.put(
            self.set.stack_pointer,
            Value::of(Base::Register(self.set.stack_pointer)),
        );
        fresh.frame_height = self.get(self.set.frame_pointer).minus(self.sp());
        fresh.parked = (self.parked == Some(self.sp())).then(|| fresh.sp());
        fresh
    }

    /// Does to the stack what a return would, and gives the address that it would return to.
    pub fn pop_return_address(&mut self) -> Value {
        let (sp, word) = (self.set.stack_pointer, self.set.word);
        if self.set.link.is_none() {
            let width = Width {
                bytes: word,
                signed: false,
            };
            self.apply(Effect::Load {
                to: SCRATCH,
                from: Sum::of(sp, 0),
                width,
            });
            self.release(word.into());
        }
        self.get(self.set.link.unwrap_or(SCRATCH))
    }

    pub fn release(&mut self, bytes: i64) {
        self.put(self.set.stack_pointer, self.sp().plus(bytes));
    }

    /// Addresses and their contents.
    pub fn stores(&self) -> &[(Value, Value)] {
        &self.stores
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Set {
                to,
                value:
                    Sum {
                        base,
                        index: Some((by, sign @ (1 | -1))),
                        offset: 0,
                    },
            } if to == self.set.stack_pointer && base == Some(to) => {
                self.move_stack(self.get(by), sign);
            }
            Effect::Set { to, value } => self.put(to, self.sum(value)),
            Effect::Load { to, from, width } => {
                let value = self.load(from, width).unwrap_or_else(|| self.opaque());
                self.put(to, value);
            }
            Effect::Store { to, value } => {
                let value = value
                    .map(|from| self.get(from))
                    .unwrap_or_else(|| self.opaque());
                self.store(self.sum(to), value);
            }
            Effect::Several {
                registers,
                at,
                is_load,
            } => {
                // The base may be among the registers.
                self.put(SCRATCH, self.sum(at));
                let word = self.set.word;
                for (index, register) in (0..).zip(crate::arch::slots_in(registers.into())) {
                    let place = Sum::of(SCRATCH, index * i64::from(word));
                    self.apply(Effect::transfer(register, place, word, is_load));
                }
            }
            Effect::Clobber(register) => self.clobber(register),
            Effect::ExtendSign(register) => {
                let mut value = self.get(register);
                match &mut value.base {
                    Base::Element { width, .. } => width.signed = true,
                    _ => value = self.opaque(),
                }
                self.put(register, value);
            }
            Effect::Compare(..) => {}
        }
    }

    pub fn sum(&self, sum: Sum) -> Value {
        let base = sum
            .base
            .map_or(Value::of(Base::Zero), |base| self.get(base))
            .plus(sum.offset);
        let Some((index, scale)) = sum.index else {
            return base;
        };
        let index = self.get(index);
        let scaled = index.offset.wrapping_mul(scale.into());
        match (base.base, index.base) {
            (_, Base::Zero) => base.plus(scaled),
            (
                Base::Zero,
                Base::Element {
                    table,
                    width,
                    scale: 1,
                },
            ) => Value {
                base: Base::Element {
                    table,
                    width,
                    scale,
                },
                offset: scaled,
            }
            .plus(base.offset),
            (Base::Zero, Base::Computed) if scale == 1 => index.plus(base.offset),
            (Base::Zero, _) => Value {
                base: Base::Computed,
                offset: base.offset,
            },
            _ => Value::of(Base::Computed),
        }
    }

    /// Adds a register's value to the stack pointer, or takes it away.
    fn move_stack(&mut self, by: Value, sign: i8) {
        let (sp, from) = (self.set.stack_pointer, self.sp());
        if let Some(bytes) = by.number() {
            return self.release(bytes.wrapping_mul(sign.into()));
        }
        self.clobber(sp);
        if sign < 0 {
            self.lowering = Some(Lowering {
                from,
                by,
                to: self.sp(),
            });
        } else if let Some(raised) = self.raised(from, by) {
            self.put(sp, raised);
        }
    }

    fn raised(&self, from: Value, by: Value) -> Option<Value> {
        if let Some(lowering) = self.lowering {
            let spare = by.minus(lowering.by)?;
            return Some(lowering.from.plus(from.minus(lowering.to)?).plus(spare));
        }
        let amount = match by.base {
            Base::Register(register) => Operand { register, at: None },
            Base::Word { register, at } => Operand {
                register,
                at: Some(at.try_into().ok()?),
            },
            _ => return None,
        };
        let offset = from.minus(Value::of(Base::Register(self.set.stack_pointer)))?;
        Some(
            Value {
                base: Base::Raised(amount),
                offset,
            }
            .plus(by.offset),
        )
    }

    fn load(&self, from: Sum, width: Width) -> Option<Value> {
        // In `table + index`, either register may be the table, and the index is never certain.
        if let Some((index, scale)) = from.index {
            let base = from.base.map_or(Some(0), |base| self.get(base).number());
            let index = self.get(index).number().filter(|_| scale == 1);
            let table = base.max(index).map(|table| table.wrapping_add(from.offset));
            return element(table?, width);
        }
        let address = self.sum(from);
        if address.base == Base::Computed {
            return element(address.offset, width);
        }
        if width.bytes != self.set.word {
            return None;
        }
        let slot = self.slot(address);
        if let Some(&(_, value)) = self.stores.iter().find(|(known, _)| *known == slot) {
            return Some(value);
        }
        let offset = i32::try_from(address.offset).ok();
        Some(Value::of(match address.base {
            Base::Zero => Base::Global(address.offset as u64),
            Base::Raised(amount) => Base::WordOfRaised {
                amount,
                then: offset?,
            },
            Base::Register(register) => Base::Word {
                register,
                at: offset?,
            },
            Base::Word { register, at } => Base::WordOfWord {
                register,
                at,
                then: offset?,
            },
            _ => return None,
        }))
    }

    /// A store through another pointer is taken not to touch a saved register.
    fn store(&mut self, address: Value, value: Value) {
        let slot = self.slot(address);
        if let Some((_, old)) = self.stores.iter_mut().find(|(known, _)| *known == slot) {
            *old = value;
        } else if self.is_on_stack(address) {
            let saves = matches!(value.base, Base::Register(_));
            let limit = if saves { ALL_STORES } else { ORDINARY_STORES };
            if self.stores.len() < limit {
                self.stores.push((slot, value));
            }
        } else if value == self.sp() {
            self.parked = Some(value);
        }
    }

    /// One name for an address that both the stack pointer and the frame pointer lead to.
    fn slot(&self, address: Value) -> Value {
        match self.frame_height {
            Some(height) if address.base == Base::Register(self.set.frame_pointer) => Value {
                base: Base::Register(self.set.stack_pointer),
                ..address
            }
            .plus(height),
            _ => address,
        }
    }

    fn is_on_stack(&self, address: Value) -> bool {
        let (sp, fp) = (self.set.stack_pointer, self.set.frame_pointer);
        address.is_definite()
            && [self.get(sp).base, self.get(fp).base, Base::Register(sp)].contains(&address.base)
    }

    fn opaque(&mut self) -> Value {
        self.opaque_values = self.opaque_values.wrapping_add(1);
        Value::of(Base::Opaque(self.opaque_values))
    }
}

fn element(table: i64, width: Width) -> Option<Value> {
    // Nothing is mapped this low, so the number is an offset into an unknown array.
    (table >= 4096).then(|| {
        Value::of(Base::Element {
            table: table as u64,
            width,
            scale: 1,
        })
    })
}
