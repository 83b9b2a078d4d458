use std::collections::BTreeMap;

/// An ordered map that keeps its greatest entry in place.
///
/// Nearly every delta is for the newest part, and with thousands of sessions each pointer followed is a cache miss.
#[derive(Debug)]
pub(crate) struct PartMap<K, V> {
    /// Greater than all in `earlier`, if it is there.
    newest: Option<(K, V)>,
    earlier: BTreeMap<K, V>,
}

impl<K, V> Default for PartMap<K, V> {
    fn default() -> Self {
        Self { newest: None, earlier: BTreeMap::new() }
    }
}

impl<K: Ord + Copy, V> PartMap<K, V> {
    pub(crate) fn insert(&mut self, key: K, value: V) {
        let earlier_last = || self.earlier.last_key_value().map(|(last, _)| *last);
        let greatest = self.newest.as_ref().map(|(newest, _)| *newest).or_else(earlier_last);
        self.remove(&key);
        if greatest.is_some_and(|greatest| key < greatest) {
            self.earlier.insert(key, value);
        } else {
            self.earlier.extend(self.newest.replace((key, value)));
        }
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match &mut self.newest {
            Some((newest, value)) if newest == key => Some(value),
            _ => self.earlier.get_mut(key),
        }
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let newest = self.newest.take_if(|(newest, _)| newest == key);
        newest.map(|(_, value)| value).or_else(|| self.earlier.remove(key))
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&V) -> bool) {
        self.newest.take_if(|(_, value)| !keep(value));
        self.earlier.retain(|_, value| keep(value));
    }

    pub(crate) fn first_key(&self) -> Option<K> {
        self.earlier.keys().next().or(self.newest.as_ref().map(|(key, _)| key)).copied()
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = V> {
        self.earlier.into_values().chain(self.newest.map(|(_, value)| value))
    }
}
