//! Writes `layout.ld`, from the functions that an operator calls in a day's ordinary work. See `build.rs`.

use std::{collections::BTreeMap, fs, time::Duration};

use serde_json::json;

use crate::bench::{Bench, NAMESPACE, OURS, instance_path};

const EVENTS: u32 = 500;

pub fn write() {
    let calls = calls(&profile());
    assert!(calls.len() > 1000, "the binary has no symbols; set CARGO_PROFILE_RELEASE_STRIP=false");
    let sections = |per_event: bool| -> String {
        let names = calls.iter().filter(|(_, count)| (**count >= EVENTS.into()) == per_event);
        let names = names.filter(|(name, _)| per_event || !name.contains("drop_in_place"));
        names.map(|(name, _)| format!("      .text*.{name}17h*\n")).collect()
    };
    let (per_event, others) = (sections(true), sections(false));
    let script = format!(
        "/* Generated: see \"Code layout\" in docs/development.md. */
SECTIONS {{
  .text.hot : {{
    /* Called for every event. */
    *(
{per_event}    )
    *(
{others}    )
    /* Drop glue is merged under any of its names, and clusters differ in their ciphers. */
    *(.text*._ZN*drop_in_place* .text*._ZN4ring* .text*._ZN*$LT$ring..*)
  }}
}} INSERT BEFORE .text;

/* In a segment of its own, so that mapping its neighbours maps none of it. */
SECTIONS {{
  .text.cold : {{ *(.text*._ZN*) }}
}} INSERT AFTER .rodata;

SECTIONS {{
  .gcc_except_table : {{ *(.gcc_except_table*) }}
}} INSERT AFTER .eh_frame;
"
    );
    fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/layout.ld"), script).unwrap();
}

/// Runs the operator under callgrind, and returns its report.
fn profile() -> String {
    let bench = Bench::new("valgrind".into());
    let report = bench.plane.sandbox.directory.join("callgrind.out");
    let mut command = bench.command();
    command.args(["--tool=callgrind", "--demangle=no", "--compress-strings=no"]);
    command.arg(format!("--callgrind-out-file={}", report.display())).args([OURS, "--leader-elect"]);
    let (mut operator, scrape) = bench.installed_securely(&mut command);

    let operand = json!({"workerEnvs": [{"name": "A", "value": "b"}]});
    let spec = json!({"operand": operand, "workerConfig": {"configData": "core: {sleepInterval: 60s}"}});
    bench.plane.api.patch(&instance_path(NAMESPACE), json!({"spec": spec}));
    bench.await_quiet();
    bench.time_repair(NAMESPACE, drop);
    bench.mirror(20, || {});
    // Long enough for every timer to fire, and for the watches to be renewed.
    bench.roll_out(&operator, EVENTS, Duration::from_secs(65));
    assert!(operator.probe("/healthz").is_ok() && operator.probe("/readyz").is_ok());
    scrape();
    operator.process.terminate();
    fs::read_to_string(report).unwrap()
}

/// How often each Rust function was called. Its name is taken without the hash, which changes with every build.
fn calls(report: &str) -> BTreeMap<String, u64> {
    let mut calls = BTreeMap::new();
    for record in report.split("\ncfn=").skip(1) {
        let (symbol, rest) = record.split_once("\ncalls=").unwrap();
        if let Some((name, _hash)) = symbol.rsplit_once("17h").filter(|_| symbol.starts_with("_ZN")) {
            *calls.entry(name.to_owned()).or_default() += rest.split(' ').next().unwrap().parse::<u64>().unwrap();
        }
    }
    calls
}
