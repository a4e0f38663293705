//! One host function for each meaning. The code cache compares them by identity, so a query finds the code of an
//! earlier one only if both got the very same functions.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, LazyLock, Weak};

use arcweld_ir::{Block, HostFunction, Signature};
use parking_lot::Mutex;

use super::Results;

/// The function owns its key, so an entry keeps nothing alive, and dies with the last program that calls it.
struct Entry {
    key: Weak<dyn Any + Send + Sync>,
    function: Weak<HostFunction>,
}

#[derive(Default)]
struct Table {
    by_hash: HashMap<u64, Entry>,
    size_to_sweep_at: usize,
}

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

/// The living function that has this name, key and signature, or else a new one whose body `prepare` makes.
pub(super) fn intern<Key, Body>(
    name: &str,
    key: Key,
    signature: Signature,
    prepare: impl FnOnce() -> Body,
) -> Arc<HostFunction>
where
    Key: Hash + Eq + Send + Sync + 'static,
    Body: Fn(Block<'_>) -> Results + Send + Sync + 'static,
{
    let key = Arc::new((name.to_owned(), key, signature.clone()));
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&key);
    // A key may hold a user's function, so keys are compared and dropped outside the lock.
    let known =
        TABLE.lock().by_hash.get(&hash).and_then(|entry| entry.key.upgrade().zip(entry.function.upgrade()));
    if let Some((known_key, function)) = known
        && known_key.downcast_ref() == Some(&*key)
    {
        return function;
    }
    let (body, weak_key) = (prepare(), Arc::downgrade(&key));
    let function = HostFunction::new(format!("{name}_{:04x}", hash as u16), signature, move |block| {
        let _owned = &key;
        Ok(body(block)?.into())
    });
    let mut table = TABLE.lock();
    if table.by_hash.len() >= table.size_to_sweep_at {
        table.by_hash.retain(|_, entry| entry.function.strong_count() > 0);
        table.size_to_sweep_at = 2 * table.by_hash.len() + 64;
    }
    table.by_hash.insert(hash, Entry { key: weak_key, function: Arc::downgrade(&function) });
    function
}
