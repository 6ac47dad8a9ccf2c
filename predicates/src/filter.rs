use kube_core::Resource;
use smallvec::{SmallVec, smallvec};

use crate::{Change, Lifecycle, Predicate, Update};

/// A [`Predicate`] put to work: it passes every lifecycle event and judges the other updates.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod;
/// use kube_predicates::{Change, Filter, terms::never};
///
/// let filter = Filter::<Pod>::new(never());
/// assert!(!filter.judge(&Change::updated(Pod::default(), Pod::default())).passed());
/// assert!(filter.judge(&Change::Deleted(Pod::default().into())).passed());
/// ```
pub struct Filter<K> {
    predicate: Predicate<K>,
    terms: Vec<String>,
    /// For each occurrence of a term, its position in `terms`.
    slots: Vec<usize>,
}

impl<K> Filter<K> {
    /// Prepares `predicate`, so that judging does not allocate.
    pub fn new(predicate: Predicate<K>) -> Self {
        let mut terms: Vec<String> = Vec::new();
        let mut slots = Vec::new();
        for leaf in predicate.leaves() {
            let slot = terms.iter().position(|text| *text == leaf.text).unwrap_or(terms.len());
            if slot == terms.len() {
                terms.push(leaf.text.clone());
            }
            slots.push(slot);
        }
        Self { predicate, terms, slots }
    }

    /// The expression in force.
    pub fn predicate(&self) -> &Predicate<K> {
        &self.predicate
    }

    /// Each distinct term, in the order of [`Verdict::answers`].
    pub fn terms(&self) -> &[String] {
        &self.terms
    }
}

impl<K: Resource> Filter<K> {
    /// Decides whether `change` should cause a reconcile.
    pub fn judge(&self, change: &Change<K>) -> Verdict<'_> {
        let (None, Change::Updated { old, new }) = (change.lifecycle(), change) else {
            return Verdict { passed: true, lifecycle: change.lifecycle(), terms: &[], answers: SmallVec::new() };
        };
        let mut answers = smallvec![false; self.terms.len()];
        let mut slots = self.slots.iter();
        let passed = self.predicate.evaluate(&Update::new(&**old, &**new), &mut |answer| {
            if let Some(&slot) = slots.next() {
                answers[slot] = answer;
            }
        });
        Verdict { passed, lifecycle: None, terms: &self.terms, answers }
    }
}

/// The decision on one change, with its reasons.
#[derive(Clone, Debug)]
pub struct Verdict<'a> {
    passed: bool,
    lifecycle: Option<Lifecycle>,
    terms: &'a [String],
    answers: SmallVec<[bool; 16]>,
}

impl<'a> Verdict<'a> {
    /// Whether the change goes on to the queue.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// The lifecycle step that passed the change without asking the expression.
    pub fn lifecycle(&self) -> Option<Lifecycle> {
        self.lifecycle
    }

    /// Each distinct term with its own answer, before any `!`. Empty for a lifecycle event.
    pub fn answers(&self) -> impl Iterator<Item = (&'a str, bool)> {
        self.terms.iter().map(String::as_str).zip(self.answers.iter().copied())
    }
}
