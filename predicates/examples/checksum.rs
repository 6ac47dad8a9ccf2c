//! A small controller that annotates each ConfigMap labelled `checksum` with a hash of its data.
//!
//! The argument is the expression to filter by. Each verdict is printed.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use kube_predicates::{Filter, FilterChanges, Vocabulary};
use kube_runtime::{
    WatchStreamExt, applier,
    controller::{self, Action},
    reflector::{self, ObjectRef},
    watcher,
};

const ANNOTATION: &str = "example.com/checksum";

async fn reconcile(config_map: Arc<ConfigMap>, api: Arc<Api<ConfigMap>>) -> kube::Result<Action> {
    let checksum = format!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&config_map.data));
    if config_map.annotations().get(ANNOTATION) != Some(&checksum) {
        let mut patch = ConfigMap::default();
        patch.annotations_mut().insert(ANNOTATION.into(), checksum);
        api.patch(&config_map.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(Action::await_change())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let expression = std::env::args().nth(1).unwrap_or_else(|| "generation".into());
    let filter = Filter::new(Vocabulary::new().parse(&expression)?);
    let api = Api::<ConfigMap>::default_namespaced(Client::try_default().await?);

    let (store, writer) = reflector::store();
    let requests = watcher(api.clone(), watcher::Config::default().labels("checksum"))
        .default_backoff()
        .reflect(writer)
        .filter_changes(filter, |change, verdict| {
            let outcome = if verdict.passed() { "pass" } else { "drop" };
            println!("{outcome} {} {}", change.kind().as_str(), change.object().name_any());
        })
        .map_ok(|change| ObjectRef::from_obj(&**change.object()));

    let run = |config_map, api| reconcile(config_map, api).boxed();
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_secs(1));
    applier(run, retry, Arc::new(api), store, requests, controller::Config::default())
        .for_each(async |result| {
            if let Err(error) = result {
                eprintln!("{error}");
            }
        })
        .await;
    Ok(())
}
