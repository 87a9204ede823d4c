//! The scripted server as a client sees it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};
use tower::util::BoxCloneSyncService;

use super::server::{Refusal, Request, Server, State};
use super::writes;
use crate::client::{Cluster, Stream, whole};
use crate::engine::now;
use crate::object::Key;
use crate::object::json::{fields, text};

/// No test needs as many, so a plan that writes for ever fails its test rather than hanging it.
const MOST_CALLS: usize = 5_000;

struct Asked {
    request: Request,
    plural: String,
    subresource: String,
    body: Value,
    is_strategic: bool,
    is_apply: bool,
}

impl Server {
    pub fn cluster(&self) -> Cluster {
        let server = self.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let server = server.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                let (answer, delay) = (server.answer(parse(&head, body)), server.state.lock().delay);
                futures::future::OptionFuture::from(delay.map(tokio::time::sleep)).await;
                Ok(answer)
            }
        });
        Cluster::over(self.side, BoxCloneSyncService::new(service), Default::default())
    }

    fn answer(&self, mut asked: Asked) -> Response<Stream> {
        let mut state = self.state.lock();
        let outcome = state.serve(&mut asked);
        let Request { verb, resource, key, .. } = &asked.request;
        if !matches!(*verb, "list" | "watch") {
            let code = outcome.as_ref().err().map(|(code, _)| format!(": {code}")).unwrap_or_default();
            let dry = if asked.request.query.contains_key("dryRun") { "rehearse " } else { "" };
            let alone = if asked.body["propagationPolicy"] == "Orphan" { " alone" } else { "" };
            state.calls.push(format!("{dry}{verb} {resource} {key}{alone}{code}"));
            assert!(
                state.calls.len() < MOST_CALLS,
                "calls without end: {:?}",
                &state.calls[MOST_CALLS - 9..]
            );
        }
        drop(state);
        match outcome {
            Ok(_) if *verb == "watch" => Response::new(self.watch(asked)),
            Ok(object) => Response::new(whole(object.to_string())),
            Err((code, message)) => {
                let reason = match code {
                    404 => "NotFound",
                    409 if message.contains("exists") => "AlreadyExists",
                    _ => "",
                };
                let status = json!({"status": "Failure", "code": code, "reason": reason, "message": message});
                let wait = message.split_once("retry after ").map_or("", |parts| parts.1);
                Response::builder()
                    .status(code)
                    .header("retry-after", wait)
                    .body(whole(status.to_string()))
                    .unwrap()
            }
        }
    }

    fn watch(&self, Asked { request, plural, .. }: Asked) -> Stream {
        let (state, open) = (self.state.clone(), Arc::new(()));
        state.lock().open_watches.push((plural.clone(), Arc::downgrade(&open)));
        let (mut seen, changed): (usize, _) =
            (request.query["resourceVersion"].parse().unwrap(), state.lock().changed.subscribe());
        let changes = stream::unfold((changed, open), |(mut changed, open)| async move {
            changed.changed().await.ok().map(|()| ((), (changed, open)))
        });
        let events = stream::iter([()]).chain(changes).map(move |()| {
            let (state, mut lines) = (state.lock(), String::new());
            while let Some((of, old, new)) =
                state.history.get(seen).filter(|_| !state.lagging.contains(&*plural))
            {
                seen += 1;
                let (kind, mut object) = match (selects(&request, old), selects(&request, new)) {
                    (_, true) if *of == plural => ("MODIFIED", new.clone()),
                    (true, _) if *of == plural => ("DELETED", old.clone()),
                    _ => continue,
                };
                object["metadata"]["resourceVersion"] = seen.to_string().into();
                lines += &format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n");
            }
            lines
        });
        let events = events.filter(|lines| std::future::ready(!lines.is_empty()));
        let events = events.take_until(tokio::time::sleep(Duration::from_secs(30)));
        StreamBody::new(events.map(|lines| Ok(Frame::data(Bytes::from(lines))))).boxed_unsync()
    }
}

impl State {
    fn serve(&mut self, asked: &mut Asked) -> Result<Value, Refusal> {
        let Asked { request, plural, subresource, body, is_strategic, is_apply } = asked;
        request.old = self.get(plural, &request.key);
        let (old, not_found) = (request.old.clone(), || Err((404, "not found".to_owned())));
        let new = match (request.verb, subresource.as_str()) {
            ("list" | "watch", _) => Ok(Value::Null),
            ("create", "token") => Ok(old.clone()),
            ("create", "") if !old.is_null() => Err((409, "it already exists".into())),
            ("create", "") => Ok(body.clone()),
            _ if old.is_null() && !*is_apply => not_found(),
            ("get", _) => Ok(old.clone()),
            ("delete", _) => writes::check_preconditions(&old, &body["preconditions"])
                .map(|()| writes::deleted(plural, old.clone(), body)),
            ("create", "eviction") => Ok(writes::deleted(plural, old.clone(), &Value::Null)),
            ("create", _) => writes::bound(old.clone(), body),
            ("update", _) => {
                let mut new = body.clone();
                new["metadata"]["uid"] = old["metadata"]["uid"].clone();
                writes::check_preconditions(&old, &body["metadata"]).map(|()| new)
            }
            _ => writes::check_preconditions(&old, &body["metadata"])
                .map(|()| writes::patched(&old, body, subresource, *is_strategic)),
        };
        request.new = new.clone().unwrap_or_default();
        self.scripts.iter_mut().try_for_each(|script| script(request))?;
        new?;
        Ok(match (request.verb, subresource.as_str()) {
            ("get", _) => old,
            ("list" | "watch", _) => {
                let listed = self.objects.iter().filter(|((of, _), it)| of == plural && selects(request, it));
                let items: Vec<_> = listed.map(|(_, object)| object).collect();
                json!({"metadata": {"resourceVersion": self.history.len().to_string()}, "items": items})
            }
            (_, "token") => {
                let life = Duration::from_secs(body["spec"]["expirationSeconds"].as_u64().unwrap_or(3600));
                json!({"status": {"token": format!("token-{:.0}", now()), "expirationTimestamp": now() + life}})
            }
            _ if request.query.contains_key("dryRun") => {
                request.new["metadata"]["namespace"] = request.key.namespace().into();
                request.new.clone()
            }
            _ => match self.store(plural, &request.key, request.new.clone()) {
                Value::Null => old,
                stored => stored,
            },
        })
    }
}

fn parse(head: &http::request::Parts, body: Value) -> Asked {
    let decoded = |step| percent_encoding::percent_decode_str(step).decode_utf8_lossy().into_owned();
    let steps: Vec<_> = head.uri.path().split('/').skip(1).map(decoded).collect();
    let mut steps = &steps[if steps[0] == "api" { 2 } else { 3 }..];
    let mut namespace = "";
    if steps.len() > 2 && steps[0] == "namespaces" {
        (namespace, steps) = (&steps[1], &steps[2..]);
    }
    let step = |place: usize| steps.get(place).cloned().unwrap_or_default();
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let query: BTreeMap<_, _> = query.into_owned().collect();
    let verb = match head.method.as_str() {
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ if query.contains_key("watch") => "watch",
        _ if steps.len() == 1 => "list",
        _ => "get",
    };
    let name = steps.get(1).map_or(text(&body["metadata"]["name"]), String::as_str);
    let resource = format!("{}/{}", step(0), step(2)).trim_end_matches('/').to_owned();
    let content_type = head.headers.get("content-type").and_then(|it| it.to_str().ok()).unwrap_or_default();
    Asked {
        request: Request {
            verb,
            resource,
            key: Key::new(namespace, name),
            query,
            old: Value::Null,
            new: Value::Null,
        },
        plural: step(0),
        subresource: step(2),
        is_strategic: content_type.contains("strategic"),
        is_apply: content_type.contains("apply"),
        body,
    }
}

/// Whether a list or watch covers the object. Its selectors are `a=b` and `a!=b`.
fn selects(request: &Request, object: &Value) -> bool {
    let holds = |selector: &str, value: &dyn Fn(&str) -> Value| {
        let terms = request.query.get(selector).into_iter().flat_map(|terms| terms.split(','));
        terms.filter_map(|term| term.split_once('=')).all(|(key, wanted)| match key.strip_suffix('!') {
            Some(key) => text(&value(key)) != wanted,
            None => text(&value(key)) == wanted,
        })
    };
    let namespace = request.key.namespace();
    fields(object).next().is_some()
        && (namespace.is_empty() || object["metadata"]["namespace"] == namespace)
        && holds("labelSelector", &|key| object["metadata"]["labels"][key].clone())
        && holds("fieldSelector", &|path| path.split('.').fold(object, |value, field| &value[field]).clone())
}
