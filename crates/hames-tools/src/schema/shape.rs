//! All that a value may be, with references and unions laid out flat.
//!
//! Repair asks its questions of every alternative at once, so it never backtracks: each question costs one pass
//! over the alternatives, however deeply unions nest.

use std::collections::HashMap;

use hames_kernel::MAX_DEPTH;
use serde_json::Value;

use super::node::Node;

/// A formula over schema objects. Each term refers only to earlier ones, and the last is the whole.
#[derive(Clone)]
pub(super) struct Shape<'s> {
    root: &'s Value,
    terms: Vec<Term<'s>>,
}

#[derive(Clone)]
enum Term<'s> {
    /// The object's own keywords, if there is an object, and all of these terms.
    All(Option<Node<'s>>, Vec<usize>),
    Any(Vec<usize>),
}

const ANYTHING: Term<'_> = Term::All(None, Vec::new());
const NOTHING: Term<'_> = Term::Any(Vec::new());

/// Where each schema that a reference leads to was laid out; `None` while that is under way.
type Placed = HashMap<*const Value, Option<usize>>;

impl<'s> Shape<'s> {
    /// What fits any of `schemas`.
    pub(super) fn new(root: &'s Value, schemas: &[&'s Value]) -> Self {
        let (mut shape, mut placed) = (Self { root, terms: Vec::new() }, Placed::new());
        match schemas {
            [only] => shape.add(only, &mut placed, 0),
            _ => shape.add_union(schemas.iter().copied(), &mut placed, 0),
        };
        shape
    }

    fn push(&mut self, term: Term<'s>) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    fn add(&mut self, schema: &'s Value, placed: &mut Placed, depth: usize) -> usize {
        let node = match schema {
            Value::Object(keywords) if depth < MAX_DEPTH => Node(keywords),
            Value::Bool(false) => return self.push(NOTHING),
            _ => return self.push(ANYTHING),
        };
        let mut parts: Vec<_> =
            node.list("allOf").iter().map(|part| self.add(part, placed, depth + 1)).collect();
        for options in [node.list("anyOf"), node.list("oneOf")] {
            if !options.is_empty() {
                parts.push(self.add_union(options.iter(), placed, depth + 1));
            }
        }
        if let Some(target) = node.target(self.root) {
            let key = std::ptr::from_ref(target);
            if !placed.contains_key(&key) {
                placed.insert(key, None);
                let term = self.add(target, placed, depth + 1);
                placed.insert(key, Some(term));
            }
            parts.extend(placed.get(&key).copied().flatten());
        }
        self.push(Term::All(Some(node), parts))
    }

    fn add_union(
        &mut self,
        options: impl Iterator<Item = &'s Value>,
        placed: &mut Placed,
        depth: usize,
    ) -> usize {
        let options = options.map(|option| self.add(option, placed, depth)).collect();
        self.push(Term::Any(options))
    }

    fn evaluate(&self, test: impl Fn(Node<'s>) -> bool) -> Vec<bool> {
        let mut holds = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            holds.push(match term {
                Term::All(node, parts) => {
                    parts.iter().all(|&at| holds[at]) && node.is_none_or(&test)
                }
                Term::Any(options) => options.iter().any(|&at| holds[at]),
            });
        }
        holds
    }

    /// Whether there is an alternative all of whose objects pass `test`.
    pub(super) fn admits(&self, test: impl Fn(Node<'s>) -> bool) -> bool {
        match self.terms.as_slice() {
            [Term::All(node, _)] => node.is_none_or(test),
            _ => self.evaluate(test).last() == Some(&true),
        }
    }

    pub(super) fn allows(&self, value: &Value) -> bool {
        self.admits(|node| node.allows(value))
    }

    /// Drops the alternatives that fail `test`, unless they all do.
    pub(super) fn narrow(&mut self, test: impl Fn(Node<'s>) -> bool) {
        if self.terms.len() == 1 {
            return;
        }
        let holds = self.evaluate(test);
        let mut live = vec![false; holds.len()];
        let Some(whole) = live.last_mut().filter(|_| holds.last() == Some(&true)) else { return };
        *whole = true;
        for (at, term) in self.terms.iter_mut().enumerate().rev() {
            match term {
                Term::All(_, parts) | Term::Any(parts) if live[at] && holds[at] => {
                    parts.iter().for_each(|&part| live[part] = true);
                }
                _ => *term = NOTHING,
            }
        }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Node<'s>> {
        self.terms.iter().filter_map(|term| match term {
            Term::All(node, _) => *node,
            Term::Any(_) => None,
        })
    }

    /// The shape of a part, given what each object says of it. It allows at least whatever is valid there.
    pub(super) fn part<I>(&self, schemas: impl Fn(Node<'s>) -> I) -> Self
    where
        I: IntoIterator<Item = &'s Value>,
    {
        if self.admits(|node| schemas(node).into_iter().next().is_none()) {
            return Self { root: self.root, terms: vec![ANYTHING] };
        }
        Self::new(self.root, &self.nodes().flat_map(schemas).collect::<Vec<_>>())
    }
}
