//! Users write `async fn` in our traits, which are therefore not `dyn`-compatible.

/// Declares a `dyn`-compatible twin of a trait, which boxes each future. `'a` is the call's lifetime.
#[doc(hidden)]
#[macro_export]
macro_rules! erase {
    ($twin:ident for $trait:ident {
        $(async fn $name:ident($($arg:ident: $type:ty),*) -> $out:ty;)*
        $(fn $sync:ident($($sync_arg:ident: $sync_type:ty),*) -> $sync_out:ty;)*
    }) => {
        pub(crate) trait $twin: Send + Sync {
            $(fn $name<'a>(&'a self, $($arg: $type),*) -> futures_util::future::BoxFuture<'a, $out>;)*
            $(fn $sync(&self, $($sync_arg: $sync_type),*) -> $sync_out;)*
        }

        impl<T: $trait> $twin for T {
            $(fn $name<'a>(&'a self, $($arg: $type),*) -> futures_util::future::BoxFuture<'a, $out> {
                Box::pin(async move { $trait::$name(self, $($arg),*).await })
            })*
            $(fn $sync(&self, $($sync_arg: $sync_type),*) -> $sync_out {
                $trait::$sync(self, $($sync_arg),*)
            })*
        }

        impl std::fmt::Debug for dyn $twin {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($trait))
            }
        }
    };
}
