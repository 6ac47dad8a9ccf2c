//! Who may read `/metrics`, remembered briefly so that a scrape seldom costs an API call.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use ring::digest;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

const FRESH_IF_ALLOWED: Duration = Duration::from_secs(30);
const FRESH_IF_REFUSED: Duration = Duration::from_secs(5);
/// While the API server cannot be asked, a known scraper keeps its access for this long.
const USABLE_IN_AN_OUTAGE: Duration = Duration::from_secs(600);
const REVIEW_DEADLINE: Duration = Duration::from_secs(2);
const CONCURRENT_REVIEWS: usize = 4;
const CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Allowed,
    Unauthenticated,
    Forbidden,
}

/// The token could not be judged either way.
#[derive(Debug, PartialEq, Eq)]
pub struct ReviewFailed;

/// Judges a bearer token.
pub trait Reviewer: Send + Sync + 'static {
    fn review(&self, token: &str) -> impl Future<Output = Result<Access, ReviewFailed>> + Send;
}

pub(crate) struct Gate<R> {
    reviewer: R,
    reviews: Semaphore,
    /// Keyed by the token's digest, so that no token is kept.
    known: Mutex<HashMap<Vec<u8>, (Access, Instant)>>,
}

impl<R: Reviewer> Gate<R> {
    pub(crate) fn new(reviewer: R) -> Self {
        Self { reviewer, reviews: Semaphore::new(CONCURRENT_REVIEWS), known: Mutex::default() }
    }

    pub(crate) async fn check(&self, token: &str) -> Result<Access, ReviewFailed> {
        let key = digest::digest(&digest::SHA256, token.as_bytes()).as_ref().to_vec();
        let known = self.known.lock().get(&key).copied();
        if let Some((access, at)) = known
            && at.elapsed() < if access == Access::Allowed { FRESH_IF_ALLOWED } else { FRESH_IF_REFUSED }
        {
            return Ok(access);
        }
        let review = async {
            let _turn = self.reviews.acquire().await;
            self.reviewer.review(token).await
        };
        match timeout(REVIEW_DEADLINE, review).await {
            Ok(Ok(access)) => {
                self.remember(key, access);
                Ok(access)
            }
            _ => {
                known.filter(|(_, at)| at.elapsed() < USABLE_IN_AN_OUTAGE).map(|(access, _)| access).ok_or(ReviewFailed)
            }
        }
    }

    fn remember(&self, key: Vec<u8>, access: Access) {
        let mut known = self.known.lock();
        known.insert(key, (access, Instant::now()));
        if known.len() > CAPACITY {
            // Refusals go first, so that made-up tokens cannot push a real scraper out.
            let expendable = known.iter().min_by_key(|(_, (access, at))| (*access == Access::Allowed, *at));
            if let Some(key) = expendable.map(|(key, _)| key.clone()) {
                known.remove(&key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scripted(Mutex<Option<Access>>);

    impl Reviewer for Scripted {
        async fn review(&self, _: &str) -> Result<Access, ReviewFailed> {
            self.0.lock().ok_or(ReviewFailed)
        }
    }

    async fn gate_that_knows_a_scraper() -> Gate<Scripted> {
        let gate = Gate::new(Scripted(Mutex::new(Some(Access::Allowed))));
        assert_eq!(gate.check("scraper").await, Ok(Access::Allowed));
        gate
    }

    #[tokio::test(start_paused = true)]
    async fn a_revoked_right_ends_when_the_answer_goes_stale() {
        let gate = gate_that_knows_a_scraper().await;
        *gate.reviewer.0.lock() = Some(Access::Forbidden);
        assert_eq!(gate.check("scraper").await, Ok(Access::Allowed));
        tokio::time::advance(FRESH_IF_ALLOWED).await;
        assert_eq!(gate.check("scraper").await, Ok(Access::Forbidden));
    }

    #[tokio::test(start_paused = true)]
    async fn a_known_scraper_outlasts_made_up_tokens_and_a_bounded_outage() {
        let gate = gate_that_knows_a_scraper().await;
        *gate.reviewer.0.lock() = Some(Access::Unauthenticated);
        for token in 0..2 * CAPACITY {
            assert_eq!(gate.check(&token.to_string()).await, Ok(Access::Unauthenticated));
        }
        assert_eq!(gate.known.lock().len(), CAPACITY);

        *gate.reviewer.0.lock() = None;
        tokio::time::advance(FRESH_IF_ALLOWED).await;
        assert_eq!(gate.check("scraper").await, Ok(Access::Allowed));
        assert_eq!(gate.check("stranger").await, Err(ReviewFailed));
        tokio::time::advance(USABLE_IN_AN_OUTAGE).await;
        assert_eq!(gate.check("scraper").await, Err(ReviewFailed));
    }
}
