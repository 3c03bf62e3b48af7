//! Finding every table of a REST catalog.
//!
//! A name without a namespace is resolved against this listing, so a listing that might be incomplete is an error.

use std::collections::HashSet;

use lakecull_core::{Error, ErrorKind, Result, TableName};
use serde::Deserialize;

use super::client::{Client, Reply};
use super::{ServerConfig, escape};

const DEEPEST_NAMESPACE: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Vec<String>>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    namespace: Vec<String>,
    name: String,
}

pub(super) async fn tables(client: &Client, server: &ServerConfig) -> Result<Vec<TableName>> {
    // A 404 in the walk does not mean that the table is missing, so no error may have that kind.
    walk(client, server)
        .await
        .map_err(|error| error.with_kind(ErrorKind::Unavailable).context("cannot list the tables"))
}

async fn walk(client: &Client, server: &ServerConfig) -> Result<Vec<TableName>> {
    let top_level = pages(client, &server.namespaces, client.get(&server.namespaces).await?).await?;
    let mut pending = namespaces_below(&[], top_level)?;
    let (mut tables, mut first_refusal, mut has_nesting) = (Vec::new(), None, false);
    while let Some(namespace) = pending.pop() {
        let path = format!("{}/tables", server.namespace(&namespace)?);
        for page in pages(client, &path, client.get(&path).await?).await? {
            let found = page.identifiers.unwrap_or_default();
            tables.extend(found.into_iter().map(|table| TableName::new(table.namespace, table.name)));
        }
        let path = format!("{}?parent={}", server.namespaces, server.levels(&namespace));
        let reply = client.get(&path).await?;
        if matches!(reply.status, 400 | 404..=406 | 501) {
            first_refusal.get_or_insert_with(|| client.refusal(&reply));
        } else {
            has_nesting = true;
            pending.extend(namespaces_below(&namespace, pages(client, &path, reply).await?)?);
        }
    }
    // A catalog with one level of namespaces refuses every request for children. One that refuses only some has failed.
    match first_refusal {
        Some(refusal) if has_nesting => Err(refusal),
        _ => Ok(tables),
    }
}

/// All the pages of a listing, given the reply to its first request.
async fn pages(client: &Client, path: &str, mut reply: Reply) -> Result<Vec<Page>> {
    let (mut pages, mut tokens) = (Vec::new(), HashSet::new());
    loop {
        if !reply.is_success() {
            return Err(client.refusal(&reply));
        }
        let mut page: Page = client.decode(&reply)?;
        let token = page.next_page_token.take().filter(|token| !token.is_empty());
        pages.push(page);
        let Some(token) = token else { return Ok(pages) };
        let next = format!("{path}{}pageToken={}", if path.contains('?') { '&' } else { '?' }, escape(&token));
        if !tokens.insert(token) {
            return Err(Error::unavailable("the catalog repeats a page of its listing"));
        }
        reply = client.get(&next).await?;
    }
}

fn namespaces_below(parent: &[String], pages: Vec<Page>) -> Result<Vec<Vec<String>>> {
    let mut children: Vec<_> = pages.into_iter().flat_map(|page| page.namespaces.unwrap_or_default()).collect();
    // A catalog with one level may ignore `parent`, and list the top level again.
    children.retain(|child| child.len() > parent.len() && child.starts_with(parent));
    if children.iter().any(|child| child.len() > DEEPEST_NAMESPACE) {
        return Err(Error::unsupported(format!("a namespace has more than {DEEPEST_NAMESPACE} levels")));
    }
    Ok(children)
}
