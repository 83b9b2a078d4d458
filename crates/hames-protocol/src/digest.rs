/// FNV-1a, which unlike the standard hasher is the same in every release. The best-mixed digits come first.
pub(crate) fn digest(text: &str, salt: u64) -> String {
    let bytes = salt.to_le_bytes().into_iter().chain(text.bytes()).chain([0; 4]);
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("{hash:016x}")
}
