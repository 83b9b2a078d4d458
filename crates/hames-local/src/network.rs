//! The neural network, which is candle's.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor, safetensors::SliceSafetensors};
use candle_nn::VarBuilder;
use candle_transformers::models::granitemoehybrid::{
    GraniteMoeHybrid, GraniteMoeHybridCache, GraniteMoeHybridConfig,
};
use serde::Deserialize;

use crate::error::BoxError;

/// On the CPU, candle has no `bf16` matrix product, and its `f16` one is slower than this.
const DTYPE: DType = DType::F32;
/// Unused values after each row of weights. Rows that lie a power of two apart evict each other from the CPU's cache.
const ROW_PADDING: usize = 16;

/// A `config.json` that candle runs correctly.
pub(crate) struct Config {
    granite: GraniteMoeHybridConfig,
    pub(crate) end_token: u32,
}

/// The fields that say which architecture a model has. Candle ignores most of them, and would compute nonsense.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Architecture {
    model_type: String,
    layer_types: Option<Vec<String>>,
    num_local_experts: Option<u32>,
    position_embedding_type: Option<String>,
    tie_word_embeddings: Option<bool>,
    attention_bias: Option<bool>,
}

impl Architecture {
    fn unsupported(&self) -> Option<String> {
        let feature = if self.model_type != "granitemoehybrid" {
            return Some(format!("has the architecture `{}`", self.model_type));
        } else if self.layer_types.iter().flatten().any(|layer| layer != "attention") {
            "Mamba layers"
        } else if self.num_local_experts != Some(0) {
            "a mixture of experts"
        } else if self.position_embedding_type.as_deref() != Some("rope") {
            "no rotary position embedding"
        } else if self.tie_word_embeddings != Some(true) {
            "untied embeddings"
        } else if self.attention_bias == Some(true) {
            "attention biases"
        } else {
            return None;
        };
        Some(format!("has {feature}"))
    }
}

impl Config {
    /// The inner error says what is unsupported about a well-formed configuration.
    pub(crate) fn parse(json: &str) -> Result<Result<Self, String>, BoxError> {
        if let Some(reason) = serde_json::from_str::<Architecture>(json)?.unsupported() {
            return Ok(Err(reason));
        }
        let granite: GraniteMoeHybridConfig = serde_json::from_str(json)?;
        let (heads, key_value_heads) = (granite.num_attention_heads, granite.num_key_value_heads());
        if heads == 0 || !heads.is_multiple_of(key_value_heads) {
            return Err("its numbers of attention heads do not fit together".into());
        }
        let end_token = granite.eos_token_id.filter(|&id| (id as usize) < granite.vocab_size);
        let end_token = end_token.ok_or("it has no `eos_token_id` within its vocabulary")?;
        Ok(Ok(Self { granite, end_token }))
    }

    pub(crate) fn vocabulary_size(&self) -> usize {
        self.granite.vocab_size
    }

    pub(crate) fn max_window(&self) -> usize {
        self.granite.max_position_embeddings
    }
}

pub(crate) struct Network {
    model: GraniteMoeHybrid,
    empty: GraniteMoeHybridCache,
}

/// The network after it has read some tokens. Clones share the key-value cache until one reads more.
#[derive(Clone)]
pub(crate) struct State {
    tokens: Vec<u32>,
    keys_and_values: GraniteMoeHybridCache,
    logits: Vec<f32>,
}

impl State {
    pub(crate) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The score of each token as the next one.
    pub(crate) fn logits(&self) -> &[f32] {
        &self.logits
    }
}

impl Network {
    pub(crate) fn load(config: &Config, window: usize, weights: &[u8]) -> Result<Self, BoxError> {
        let mut config = config.granite.clone().into_config(false);
        config.max_position_embeddings = window;
        let file = SliceSafetensors::new(weights)?;
        let mut tensors = HashMap::new();
        for (name, _) in file.tensors() {
            let mut tensor = file.load(&name, &Device::Cpu)?.to_dtype(DTYPE)?;
            // The embeddings must stay contiguous, to be looked up.
            if let (&[_, width], true) = (tensor.dims(), name.starts_with("model.layers.")) {
                tensor = tensor.pad_with_zeros(1, 0, ROW_PADDING)?.narrow(1, 0, width)?;
            }
            tensors.insert(name, tensor);
        }
        let weights = VarBuilder::from_tensors(tensors, DTYPE, &Device::Cpu);
        Ok(Self {
            model: GraniteMoeHybrid::load(weights, &config)?,
            empty: GraniteMoeHybridCache::new(true, DTYPE, &config, &Device::Cpu)?,
        })
    }

    pub(crate) fn start(&self) -> State {
        State { tokens: Vec::new(), keys_and_values: self.empty.clone(), logits: Vec::new() }
    }

    /// Reads `tokens` in one pass.
    pub(crate) fn read(&self, mut state: State, tokens: &[u32]) -> candle_core::Result<State> {
        let input = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let logits = self.model.forward(&input, state.tokens.len(), &mut state.keys_and_values)?;
        state.logits = logits.squeeze(0)?.to_vec1()?;
        state.tokens.extend(tokens);
        Ok(state)
    }
}
