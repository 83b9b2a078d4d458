//! The stops and messages for faults in the product's own code and set-up.

use hames_protocol::run::RunStop;

pub(crate) fn hook_failed(hook: &str) -> impl FnOnce(String) -> RunStop {
    move |message| RunStop::HookFailed { hook: hook.into(), message }
}

pub(crate) fn seam_failed(seam: &str) -> impl FnOnce(String) -> RunStop {
    move |message| RunStop::SeamFailed { seam: seam.into(), message }
}

pub(crate) fn panicked(message: String) -> RunStop {
    seam_failed("an adapter, policy or predicate")(message)
}

pub(crate) fn misconfigured(cause: impl ToString) -> RunStop {
    RunStop::Misconfigured { message: cause.to_string() }
}

/// Names for an error message: the first 50, quoted.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 50;
    let quoted: Vec<_> =
        names.iter().take(SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => quoted.join(", "),
        count => format!("{} and {} more", quoted.join(", "), count - SHOWN),
    }
}
