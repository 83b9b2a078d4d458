//! What is said about a folder that cannot be run.

use hames_local::{LoadError, Loader};
use hames_protocol::{Adapter, Request};
use serde_json::{Value, json};

use crate::support::{FILES, Tiny, ask};

fn configured(field: &str, value: Value) -> Tiny {
    let tiny = Tiny::babbling(0);
    let mut config: Value = serde_json::from_slice(&tiny.get("config.json")).unwrap();
    config[field] = value;
    tiny.put("config.json", config.to_string());
    tiny
}

#[test]
fn another_architecture_is_sent_to_ollama_or_llama_cpp() {
    for (field, value, reason) in [
        ("model_type", json!("llama"), "the architecture `llama`"),
        ("layer_types", json!(["mamba"]), "Mamba layers"),
        ("num_local_experts", json!(64), "a mixture of experts"),
        ("position_embedding_type", json!("nope"), "no rotary position embedding"),
        ("tie_word_embeddings", json!(false), "untied embeddings"),
        ("attention_bias", json!(true), "attention biases"),
    ] {
        let error = configured(field, value).loader().load().unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("Ollama or llama.cpp"), "{error}");
    }
}

#[test]
fn a_configuration_that_does_not_fit_the_other_files_is_an_error() {
    for (field, value) in [
        ("num_attention_heads", 0),
        ("num_key_value_heads", 0),
        ("eos_token_id", 9999),
        ("vocab_size", 258),
        ("hidden_size", 32),
        ("num_hidden_layers", 2),
    ] {
        let error = configured(field, value.into()).loader().load().unwrap_err();
        assert!(matches!(error, LoadError::Invalid { .. }), "{field}: {error}");
    }
}

#[test]
fn a_cut_or_missing_file_is_named_and_a_folder_is_never_changed() {
    for file in FILES {
        let tiny = Tiny::babbling(0);
        let whole = tiny.get(file);
        for length in [0, whole.len() / 2] {
            tiny.put(file, &whole[..length]);
            let error = tiny.loader().load().unwrap_err();
            assert!(
                matches!(&error, LoadError::Invalid { path, .. } if path.ends_with(file)),
                "{error}"
            );
            assert_eq!(tiny.get(file).len(), length);
        }
        std::fs::remove_file(tiny.path().join(file)).unwrap();
        let error = tiny.loader().load().unwrap_err();
        assert!(matches!(&error, LoadError::Read { path, .. } if path.ends_with(file)), "{error}");
    }
}

#[tokio::test]
async fn files_saved_on_windows_read_like_clean_ones() {
    let tiny = Tiny::reciting(&["Ok"]);
    let clean = ask(&tiny.load(), Request::new(["Hi"])).await;
    for file in &FILES[..3] {
        let text = String::from_utf8(tiny.get(file)).unwrap();
        tiny.put(file, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
    }
    assert_eq!(ask(&tiny.load(), Request::new(["Hi"])).await.stop, clean.stop);
}

#[test]
fn a_name_that_is_no_folder_and_no_hub_id_is_not_looked_up() {
    for name in ["", "granite", "./no/such", "/no/such", "a/b/c", "a/..", "a/b?c"] {
        let error = Loader::new(name).load().unwrap_err();
        assert!(matches!(error, LoadError::Name { .. }), "{name}: {error}");
    }
}

#[test]
fn the_window_is_at_most_the_models_own() {
    let info = Tiny::babbling(0).loader().context_window(1 << 40).load().unwrap().info();
    assert_eq!((&*info.vendor, info.capabilities.context_window), ("local", 4096));
}
