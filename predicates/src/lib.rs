#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

#[cfg(feature = "watcher")]
mod cache;
mod change;
mod diff;
mod filter;
mod parse;
mod path;
mod predicate;
mod selector;
#[cfg(feature = "watcher")]
mod stream;
pub mod terms;

#[cfg(feature = "watcher")]
pub use cache::Cache;
pub use change::{Change, EventKind, Lifecycle, Update};
pub use diff::{FieldChange, changed_fields};
pub use filter::{Filter, Verdict};
pub use parse::{MAX_LENGTH, MAX_NESTING, ParseError, Vocabulary, nearest};
pub use path::Path;
pub use predicate::Predicate;
#[cfg(feature = "watcher")]
pub use stream::FilterChanges;
