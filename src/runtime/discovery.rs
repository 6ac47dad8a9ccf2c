//! Which of the optional APIs the cluster serves. They come and go with CRDs, so this is polled.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use http::HeaderValue;
use serde::Deserialize;
use tokio::{sync::watch, time::sleep};

use super::{
    client::{ApiError, Client, LoggedCauses},
    kind::Kind,
};

const PERIOD: Duration = Duration::from_secs(5);
const PERIOD_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// The groups are asked at least this often, since the summary can run ahead of an aggregated API's own server.
const MOST_PERIODS: usize = 12;
/// The form of `/apis` that lists every resource, and has an ETag. Servers before 1.30 know only the second.
const SUMMARY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

pub type Apis = BTreeMap<Kind, Served>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Served {
    name: String,
    pub namespaced: bool,
    pub short_names: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceList {
    resources: Vec<Served>,
}

/// `known` is the last answer. It stands for a group whose own server is away, so that such a group stops no other.
pub async fn discover(client: &Client, kinds: &[Kind], known: &Apis) -> Result<Apis, ApiError> {
    let paths: BTreeSet<_> = kinds.iter().map(|kind| kind.api_path()).collect();
    let lists = paths.into_iter().map(async |path| match client.get::<ResourceList>(&path).await {
        Err(error) if error.code() == Some(404) => Ok((path, Some(ResourceList::default()))),
        Err(error) if error.code() == Some(503) => Ok((path, None)),
        list => Ok::<_, ApiError>((path, Some(list?))),
    });
    let mut lists = join_all(lists).await;
    // The server hangs up after a 401, which cuts the other requests off. The refusal is the error to report.
    lists.sort_by_key(|list| matches!(list, Err(ApiError::Unreachable(_))));
    let lists: BTreeMap<_, _> = lists.into_iter().collect::<Result<_, _>>()?;
    let served = |kind: &Kind| match &lists[&kind.api_path()] {
        Some(list) => list.resources.iter().find(|it| it.name == kind.plural),
        None => known.get(kind),
    };
    Ok(kinds.iter().filter_map(|kind| Some((*kind, served(kind)?.clone()))).collect())
}

/// Publishes each new answer, for ever. A failed round changes nothing.
pub async fn poll(client: Client, kinds: &[Kind], publish: watch::Sender<Option<Apis>>) {
    let (mut causes, mut summary) = (LoggedCauses::default(), None);
    loop {
        let known = publish.borrow().clone().unwrap_or_default();
        match discover(&client, kinds, &known).await {
            Ok(apis) => {
                if causes.forget() {
                    tracing::info!("the API server answers again");
                }
                publish.send_if_modified(|known| known.replace(apis.clone()) != Some(apis));
                await_change(&client, &mut summary).await;
            }
            Err(error) => {
                if causes.is_new(&error) {
                    tracing::error!("{error}; {}", error.remedy());
                }
                sleep(error.retry_after().max(PERIOD_AFTER_FAILURE)).await;
            }
        }
    }
}

/// Returns when the APIs may have changed. Until then, one request with an empty reply stands for a round.
async fn await_change(client: &Client, summary: &mut Option<HeaderValue>) {
    for _ in 0..MOST_PERIODS {
        sleep(PERIOD).await;
        let before = summary.take();
        *summary = client.etag("/apis", SUMMARY, before.as_ref()).await;
        if summary.is_none() || *summary != before {
            return;
        }
    }
}
