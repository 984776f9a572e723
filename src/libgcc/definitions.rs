//! Another library's definitions of the names that this interface exports.

use core::ffi::CStr;
use object::elf::STT_FUNC;
use outwards::internals::space::Module;

macro_rules! names {
    ($($(#[$only:meta])* $variant:ident = $symbol:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Name { $($(#[$only])* $variant,)* }

        const SYMBOLS: [&CStr; [$($(#[$only])* $symbol,)*].len()] = [$($(#[$only])* $symbol,)*];
    };
}

names! {
    GetCfa = c"_Unwind_GetCFA",
    GetDataRelBase = c"_Unwind_GetDataRelBase",
    GetGr = c"_Unwind_GetGR",
    GetIp = c"_Unwind_GetIP",
    GetIpInfo = c"_Unwind_GetIPInfo",
    GetLsda = c"_Unwind_GetLanguageSpecificData",
    GetRegionStart = c"_Unwind_GetRegionStart",
    GetTextRelBase = c"_Unwind_GetTextRelBase",
    SetGr = c"_Unwind_SetGR",
    SetIp = c"_Unwind_SetIP",
    #[cfg(target_arch = "arm")]
    VrsGet = c"_Unwind_VRS_Get",
    #[cfg(target_arch = "arm")]
    VrsSet = c"_Unwind_VRS_Set",
    Register = c"__register_frame",
    RegisterInfo = c"__register_frame_info",
    RegisterInfoBases = c"__register_frame_info_bases",
    RegisterTable = c"__register_frame_table",
    RegisterInfoTable = c"__register_frame_info_table",
    RegisterInfoTableBases = c"__register_frame_info_table_bases",
    Deregister = c"__deregister_frame",
    DeregisterInfo = c"__deregister_frame_info",
    DeregisterInfoBases = c"__deregister_frame_info_bases",
    Backtrace = c"_Unwind_Backtrace",
    // Not ours. The last two tell an unwinder from a wrapper, and LLVM's from libgcc.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    FindFde = c"_Unwind_Find_FDE",
    RaiseException = c"_Unwind_RaiseException",
    LlvmAddFde = c"__unw_add_dynamic_fde",
}

impl Name {
    pub fn symbol(self) -> &'static CStr {
        SYMBOLS[self as usize]
    }
}

/// An address for each name, or 0.
#[derive(Clone, Copy, Default)]
pub struct Definitions([usize; SYMBOLS.len()]);

impl Definitions {
    pub fn new(address_of: impl FnMut(&CStr) -> usize) -> Self {
        Self(SYMBOLS.map(address_of))
    }

    /// What a module exports, at link-time addresses. This calls no loader function.
    pub fn exported_by(module: &Module) -> Self {
        let table = module.dynamic_symbols().ok();
        Self::new(|name| {
            let symbol =
                table.and_then(|it| it.defined_as(name.to_bytes(), |it| it.kind == STT_FUNC));
            symbol.map_or(0, |it| it.value as usize)
        })
    }

    /// The definitions that a search through `modules` finds first, at run-time addresses.
    pub fn first_among<'a>(modules: impl Iterator<Item = &'a Module>) -> Self {
        let mut this = Self::default();
        for module in modules {
            let mut offered = Self::exported_by(module);
            // The mark says whose `__register_frame` it is.
            if this.get(Name::Register).is_some() {
                offered.0[Name::LlvmAddFde as usize] = 0;
            }
            for (chosen, offered) in this.0.iter_mut().zip(offered.0) {
                if *chosen == 0 && offered != 0 {
                    *chosen = offered.wrapping_add(module.bias() as usize);
                }
            }
            if this
                .get(Name::GetIp)
                .and(this.get(Name::RegisterInfoBases))
                .is_some()
            {
                break;
            }
        }
        this
    }

    #[inline]
    pub fn get(&self, name: Name) -> Option<usize> {
        Some(self.0[name as usize]).filter(|&address| address != 0)
    }
}
