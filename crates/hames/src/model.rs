use hames_protocol::{ConfigError, Model};

/// The model named `vendor/model`, set up from the vendor's usual environment variables.
///
/// With the feature `local`, `local/owner/name` is a Hugging Face model and `local/path` a folder. Such a model runs
/// in the process, and this blocks while it is downloaded and loaded.
pub fn model(name: impl Into<String>) -> Result<Model, ConfigError> {
    let name = name.into();
    match name.trim().split_once('/') {
        Some((vendor, model)) if vendor.eq_ignore_ascii_case("local") => {
            load(model).map_err(|reason| ConfigError::Load { name, reason })
        }
        _ => hames_protocol::model(name),
    }
}

#[cfg(feature = "local")]
fn load(model: &str) -> Result<Model, String> {
    hames_local::model(model).map_err(|error| error.to_string())
}

#[cfg(not(feature = "local"))]
fn load(_: &str) -> Result<Model, String> {
    Err("this program was built without the feature `local`; build it with `--features local`"
        .into())
}
