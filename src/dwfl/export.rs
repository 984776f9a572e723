//! The way from an exported function to our handle's code, or to libdw's.

/// Exports a function whose first argument is a handle. A null one gives `$failure`. One of libdw's
/// is forwarded to libdw, unless a `beside` clause takes it, with the closure that forwards.
macro_rules! export {
    (fn $name:ident $arguments:tt -> $result:ty, or $failure:expr, $body:block) => {
        export!(fn $name $arguments -> $result, or $failure, $body, beside |_real, forward| forward());
    };
    (
        fn $name:ident($this:ident: $kind:ty $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty,
        or $failure:expr, $body:block, beside |$real:ident, $forward:ident| $beside:expr
    ) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(handle: Pointer $(, $argument: $type)*) -> $result {
            use super::elfutils::call;
            use super::handle::Kind;
            // Apart, so that our own handles do not pay for its frame.
            #[inline(never)]
            unsafe extern "C" fn foreign(handle: Pointer $(, $argument: $type)*) -> $result {
                // SAFETY: the client gives a live handle.
                let session = || unsafe { <$kind>::session_of(handle) };
                let real = (!handle.is_null()).then(|| super::beside::of_client(handle, session));
                let Some(real) = real.flatten() else {
                    return $failure;
                };
                let forward = || {
                    call!(real.copy, $name(handle $(, $argument)*) -> $result)
                        .or_else(|| super::error::Error::OldLibdw.set())
                        .unwrap_or($failure)
                };
                let ($real, $forward) = (real, forward);
                $beside
            }
            // SAFETY: the client gives a handle of this kind, and a stand-in outlasts the call.
            match unsafe { Handle::<$kind>::recognise(handle).or_else(|| <$kind>::stand_in(handle)?.as_ref()) } {
                Some($this) => $body,
                // SAFETY: as above.
                None => unsafe { foreign(handle $(, $argument)*) },
            }
        }
    };
}
pub(super) use export;
