//! Creating a table, and the namespaces above it.

use lakecull_core::{Result, TableName};
use lakecull_storage::with_usual_scheme;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::Call;
use super::reply::Reply;
use super::server::Server;
use crate::config::Config;
use crate::metadata::{Draft, to_json};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Namespace {
    properties: Config,
}

/// `false` if the name is taken.
pub(super) async fn table(server: &Server, name: &TableName, draft: &Draft, folder: Option<&str>) -> Result<bool> {
    let mut namespace = Namespace::default();
    for depth in 1..=name.namespace().len() {
        namespace = ensure_namespace(server, &name.namespace()[..depth]).await?;
    }
    let mut properties = draft.properties.clone();
    properties.insert("format-version".to_owned(), draft.version.to_string());
    let mut request = json!({
        "name": name.name(),
        "schema": draft.schema,
        "partition-spec": { "spec-id": 0, "fields": draft.partition_fields },
        "stage-create": false,
        "properties": properties,
    });
    if let Some(folder) = folder {
        request["location"] = Draft::location(folder, name.namespace(), name.name())?.into();
    }
    let url = format!("{}/tables", server.namespace(name.namespace())?);
    let mut reply = post(server, &url, &request).await?;
    // Glue chooses no location. Its own clients put a table in the folder of its database.
    if folder.is_none() && reply.status == 400 && reply.mentions("location") {
        let Some(folder) = namespace.properties.first(&["location", "locationUri"]) else {
            let hint = format!("the namespace of {name} has no location; give a folder with `LakeBuilder::data_path`");
            return Err(reply.refusal().context(hint));
        };
        request["location"] = Draft::location(&with_usual_scheme(folder), &[], name.name())?.into();
        reply = post(server, &url, &request).await?;
    }
    is_new(&reply)
}

/// Asking first needs no right to create namespaces.
async fn ensure_namespace(server: &Server, levels: &[String]) -> Result<Namespace> {
    let reply = server.client.get(&server.namespace(levels)?).await?;
    if reply.status != 404 {
        return reply.decode();
    }
    is_new(&post(server, &server.namespaces, &json!({ "namespace": levels, "properties": {} })).await?)?;
    Ok(Namespace::default())
}

async fn post(server: &Server, url: &str, body: &Json) -> Result<Reply> {
    Ok(server.client.send(&Call::post(url, to_json(body)?)).await?)
}

fn is_new(reply: &Reply) -> Result<bool> {
    if reply.status == 409 || reply.is_success() { Ok(reply.is_success()) } else { Err(reply.refusal()) }
}
