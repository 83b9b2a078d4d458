//! Tiny Granite models, whose tokens are bytes, a few control tokens and the words of a script.

use std::{collections::HashMap, fs, path::Path};

use candle_core::{Device, Tensor};
use hames_local::Loader;
use hames_protocol::{Adapter, Model, Reply, Request, ToolSpec};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub(crate) const FILES: [&str; 4] =
    ["config.json", "chat_template.jinja", "tokenizer.json", "model.safetensors"];
const CONTROLS: [&str; 4] = ["<|end|>", "<|reply|>", "<tool_call>", "</tool_call>"];
const END: usize = 256;
const REPLY: usize = 257;
const WIDTH: usize = 16;

/// A prompt has a token for each byte of the tools' names and the messages, one after each message, and one more.
const TEMPLATE: &str = "\
{% for tool in tools or [] %}{{ tool.function.name }}{% endfor %}
{% for message in messages %}{{ message.content or '' }}<|end|>{% endfor %}
<|reply|>";

pub(crate) struct Tiny(TempDir);

impl Tiny {
    /// A model with random weights, whose every token depends on all that came before.
    pub(crate) fn babbling(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self::write(&[], |_, _, _| random.f32() * 2.0 - 1.0)
    }

    /// A model that answers every prompt with `script`, a token for each word. No word may occur twice.
    pub(crate) fn reciting(script: &[impl AsRef<[u8]>]) -> Self {
        Self::chain(script, false)
    }

    /// A model that says `script` again and again.
    pub(crate) fn repeating(script: &[&str]) -> Self {
        Self::chain(script, true)
    }

    /// Each token of the chain has a dimension of its own, which the feed-forward layer maps to the next token's.
    fn chain(script: &[impl AsRef<[u8]>], repeats: bool) -> Self {
        let mut words = Vec::new();
        let mut chain = vec![REPLY];
        for word in script.iter().map(AsRef::as_ref) {
            chain.push(match (word, CONTROLS.iter().position(|it| it.as_bytes() == word)) {
                ([byte], _) => usize::from(*byte),
                (_, Some(control)) => END + control,
                _ => {
                    words.push(word);
                    END + CONTROLS.len() + words.len() - 1
                }
            });
        }
        chain.push(if repeats { chain[1] } else { END });
        let dimension = |token| chain.iter().position(|&it| it == token);
        Self::write(&words, |name, row, column| match name {
            "model.embed_tokens" => f32::from(dimension(row) == Some(column)),
            "shared_mlp.input_linear" => f32::from(row % WIDTH == column),
            "shared_mlp.output_linear" => {
                f32::from(chain.get(column + 1).and_then(|&next| dimension(next)) == Some(row))
            }
            _ => f32::from(name.ends_with("norm")),
        })
    }

    fn write(words: &[&[u8]], mut weight: impl FnMut(&str, usize, usize) -> f32) -> Self {
        let model = Self(tempfile::tempdir().unwrap());
        let size = END + CONTROLS.len() + words.len();
        let config = json!({
            "model_type": "granitemoehybrid", "layer_types": ["attention"], "num_local_experts": 0,
            "position_embedding_type": "rope", "tie_word_embeddings": true,
            "hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": size, "num_hidden_layers": 1,
            "num_attention_heads": 2, "rms_norm_eps": 1e-5, "max_position_embeddings": 4096, "eos_token_id": END,
        });
        model.put("config.json", config.to_string());
        model.put("chat_template.jinja", TEMPLATE);
        model.put("tokenizer.json", tokenizer(words).to_string());

        let mut tensors = HashMap::new();
        let mut add = |prefix: &str, name: &str, shape: &[usize]| {
            let values = (0..shape.iter().product()).map(|at| weight(name, at / WIDTH, at % WIDTH));
            let tensor = Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap();
            tensors.insert(format!("{prefix}{name}.weight"), tensor);
        };
        add("", "model.embed_tokens", &[size, WIDTH]);
        add("", "model.norm", &[WIDTH]);
        let layer = "model.layers.0.";
        add(layer, "input_layernorm", &[WIDTH]);
        add(layer, "post_attention_layernorm", &[WIDTH]);
        add(layer, "shared_mlp.input_linear", &[2 * WIDTH, WIDTH]);
        add(layer, "shared_mlp.output_linear", &[WIDTH, WIDTH]);
        for projection in ["q", "k", "v", "o"] {
            add(layer, &format!("self_attn.{projection}_proj"), &[WIDTH, WIDTH]);
        }
        candle_core::safetensors::save(&tensors, model.path().join("model.safetensors")).unwrap();
        model
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn name(&self) -> &str {
        self.path().to_str().unwrap()
    }

    pub(crate) fn get(&self, file: &str) -> Vec<u8> {
        fs::read(self.path().join(file)).unwrap()
    }

    pub(crate) fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path().join(file), content).unwrap();
    }

    pub(crate) fn loader(&self) -> Loader {
        Loader::new(self.name())
    }

    pub(crate) fn load(&self) -> Model {
        self.loader().load().unwrap()
    }
}

fn tokenizer(words: &[&[u8]]) -> Value {
    // A byte-level vocabulary spells the bytes that are not visible with the characters from U+0100 on.
    let is_visible = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..);
    let spell = |byte: &u8| match is_visible(byte) {
        true => char::from(*byte),
        false => {
            char::from_u32(256 + (0..*byte).filter(|it| !is_visible(it)).count() as u32).unwrap()
        }
    };
    let bytes = (0..=255).map(|byte| spell(&byte).to_string());
    let words = words.iter().map(|word| word.iter().map(spell).collect());
    let all = bytes.chain(CONTROLS.map(String::from)).chain(words);
    let vocabulary: Map<_, _> = all.enumerate().map(|(id, word)| (word, id.into())).collect();
    let control = |(at, content)| {
        json!({
            "id": END + at, "content": content, "special": at < 2,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false});
    json!({
        "added_tokens": CONTROLS.iter().enumerate().map(control).collect::<Vec<_>>(),
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    })
}

pub(crate) fn limited(prompt: &str, max_output_tokens: u64) -> Request {
    let mut request = Request::new([prompt]);
    request.settings.max_output_tokens = Some(max_output_tokens);
    request
}

pub(crate) fn offering(tools: &[(&str, Value)], prompt: &str) -> Request {
    let tools = tools.iter().map(|(name, schema)| ToolSpec::new(*name, "", schema.clone()));
    Request { tools: tools.collect(), ..limited(prompt, 200) }
}

/// The reply, which must not have failed.
pub(crate) async fn ask(model: &Model, request: Request) -> Reply {
    let reply = model.stream(request).await;
    assert_eq!(reply.stop.error, None);
    reply
}

pub(crate) fn calls(reply: &Reply) -> Vec<(&str, &str)> {
    reply.message.tool_calls().map(|call| (&*call.name, &*call.arguments)).collect()
}
