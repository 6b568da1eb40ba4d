//! Every public path that has been released. This file stops compiling when one goes, so only add to it.

#![expect(dead_code, unused_imports, reason = "naming the paths is the whole check")]

use std::{sync::Arc, time::Duration};

use prometheus_client::metrics::counter::Counter;
use reconcile_core::{
    ApiError, Cache, Events, Failure, Ignored, Index, Key, Meta, Next, Notice, Object, Outcome, PackedMap, Queue,
    Service, ServiceArgs, Source, Undecodable,
    backoff::Backoff,
    cache::Part,
    condition::{Condition, ConditionStatus, find, is_true, stamped},
    contest::Contests,
    crd::{also_serving, print_all},
    labels::{
        InvalidLabel, MAX_NAME_LEN, MAX_VALUE_LEN, NODE_IDENTITY_KEYS, check_key, check_value, holds, is_dns_subdomain,
        key_of,
    },
    preview::{Action, FieldChange, ObjectChange, Preview, PreviewArgs},
    service::{
        Counters, Fatal, Labels, Metrics, Switch, Tasks, causes,
        http::{BindAddress, Server},
        parse_duration, parse_name, print, run_main,
        trace::hop,
    },
};
use serde_json::Value;

/// The items that have a second path.
mod in_their_modules {
    use reconcile_core::{
        cache::{ApiError, Cache, Index, Source},
        service::{Events, Notice, Service, ServiceArgs},
    };
}

/// Methods that are generic over an argument cannot be named without one, so those are called.
fn objects(key: &Key, error: &kube::Error, map: &mut PackedMap) {
    let _ = (Key::cluster(""), Key::namespaced("", ""), key.sibling(""));
    let _ = (Meta::key, Meta::is_terminating, Meta::is_owned_by, Meta::has_finalizer, Meta::label, Meta::annotation);
    let _ = (PackedMap::get, PackedMap::contains_key, PackedMap::iter, PackedMap::clear, PackedMap::unpack);
    map.retain(|_, _| true);
    let _ = ApiError::new("", "", error);
    let _ = (ApiError::cause, ApiError::code, ApiError::is_not_found, ApiError::is_stale);
}

fn conditions<C: Condition>() {
    let _ = (C::type_, C::status, C::transition_time, C::set_transition_time);
}

async fn caches(cache: &Cache, source: Source, key: &Key, meta: &Meta) {
    let _ = (Source::of::<k8s_openapi::api::core::v1::Node>, Source::named, Source::preferred);
    let _ = (Source::in_namespace, Source::only, Source::metadata_only, source.trimmed(|_| ()));
    let _ = (<Cache>::get, <Cache>::all, <Cache>::resource, <Cache>::reference, <Cache>::controller_reference);
    let _ = (<Cache>::snapshot, <Cache>::filled, <Cache>::error, <Cache>::is_listing);
    let _ = (<Cache>::fetch, <Cache>::fetch_selected, <Cache>::patch, <Cache>::patch_status);
    let _ = (<Cache>::set_finalizer, <Cache>::delete);
    let _ = (cache.create(key, &Value::Null).await, cache.replace_status(meta, &Value::Null).await);
    cache.on_change(|_, _| ());
    cache.between_changes(|_| ());
    let index: Index<Key> = cache.index(|object| [object.meta.key()]);
    let _ = (index.get(key), index.any(key, |_| true), index.keys(key));
}

fn queues(queue: &Queue, cache: &Cache) {
    let _ = (Queue::add, Queue::add_after, Queue::add_all, Backoff::delay, Backoff::jittered);
    queue.follow(cache);
    queue.follow_after(cache, Duration::ZERO);
    queue.follow_mapped(cache, |object| [object.meta.key()]);
    queue.follow_mapped_after(cache, Duration::ZERO, |object| [object.meta.key()]);
    let _ = (Contests::default, Contests::repaired, Contests::contested, Contests::totals, Contests::forget);
}

fn services(service: &mut Service, queue: &Queue, source: Source, error: &Fatal) {
    let _ = (Service::new, Service::client, Service::client_for, Service::metrics, Service::tasks, Service::events);
    let _ = (Service::watch::<Ignored, Ignored>, Service::watch_with_hint::<Ignored, Ignored>);
    let _ = (Service::filled, Service::run, ServiceArgs::connect, <clap::Arg as Switch>::switch, Tasks::stopping);
    service.reconcile("", queue, &Arc::new(()), async |_, _| Ok(Next::OnChange));
    service.tasks().spawn("", async {});
    service.tasks().spawn_graceful("", async {});
    let _: Cache = service.tasks().watch(source);
    let _: Counter = service.metrics().register("", "", Counter::default());
    service.metrics().gauge("", "", Vec::new);
    let _ = (Events::publish, Events::report, Events::forget, Notice::normal("", ""), Notice::warning("", ""));
    let _ = (Fatal::new(""), Fatal::because("", error), Preview::print);
    let _ = (BindAddress::port, BindAddress::bind, Server::serve);
}

fn fields(meta: &Meta, object: &Object, notice: &Notice, preview: &Preview) {
    let _ = |Key { namespace, name }| (namespace, name);
    let Meta { name: _, namespace: _, uid: _, resource_version: _, generation: _, .. } = meta;
    let Meta { creation_timestamp: _, deletion_timestamp: _, labels: _, annotations: _, .. } = meta;
    let Meta { finalizers: _, owner_references: _, .. } = meta;
    let _ = (&object.meta, &object.spec, &object.status, &notice.warning, &notice.reason, &notice.note);
    let _ = (&preview.changes, &preview.warnings, |Backoff { min, max }| (min, max));
    let _ = |ObjectChange { action, kind, name, fields, .. }| (action, kind, name, fields);
    let _ = |FieldChange { field, key, from, to, .. }| (field, key, from, to);
}

fn variants() {
    let _ = (Ignored, Undecodable, Next::OnChange, Next::After, Failure::Invalid, Failure::Stale, Failure::Transient);
    let _ = (ConditionStatus::True, ConditionStatus::False, ConditionStatus::Unknown);
    let _ = (InvalidLabel::Prefix, InvalidLabel::Name, InvalidLabel::Value);
    let _ = (Action::Create, Action::Update, Action::Delete);
}
