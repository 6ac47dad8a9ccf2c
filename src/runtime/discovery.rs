//! Which of the optional APIs the cluster serves. They come and go with CRDs, so this is polled.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::try_join_all;
use serde::Deserialize;
use tokio::{sync::watch, time::sleep};

use super::{
    client::{ApiError, Client},
    kind::Kind,
};

const PERIOD: Duration = Duration::from_secs(5);
const PERIOD_AFTER_FAILURE: Duration = Duration::from_secs(1);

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
    let lists: BTreeMap<_, _> = try_join_all(lists).await?.into_iter().collect();
    let served = |kind: &Kind| match &lists[&kind.api_path()] {
        Some(list) => list.resources.iter().find(|it| it.name == kind.plural),
        None => known.get(kind),
    };
    Ok(kinds.iter().filter_map(|kind| Some((*kind, served(kind)?.clone()))).collect())
}

/// Publishes each new answer, for ever. A failed round changes nothing.
pub async fn poll(client: Client, kinds: &[Kind], publish: watch::Sender<Option<Apis>>) {
    let mut failing = false;
    loop {
        let known = publish.borrow().clone().unwrap_or_default();
        match discover(&client, kinds, &known).await {
            Ok(apis) => {
                if std::mem::take(&mut failing) {
                    tracing::info!("the API server answers again");
                }
                publish.send_if_modified(|known| known.replace(apis.clone()) != Some(apis));
            }
            Err(error) if !std::mem::replace(&mut failing, true) => tracing::error!("{error}; {}", error.remedy()),
            Err(_) => {}
        }
        sleep(if failing { PERIOD_AFTER_FAILURE } else { PERIOD }).await;
    }
}
