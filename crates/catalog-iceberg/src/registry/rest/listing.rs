//! Finding the tables of a REST catalog.
//!
//! A name without a namespace is resolved against the whole listing, so a listing that might be incomplete is an error.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, ErrorKind, Result, TableName, nearest};
use serde::Deserialize;

use super::reply::Reply;
use super::server::{Server, escape};

const DEEPEST_NAMESPACE: usize = 16;
const NAMESPACES_AT_ONCE: usize = 8;

type Namespace = Vec<String>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Namespace>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    namespace: Namespace,
    name: String,
}

enum Children {
    Listed(Vec<Namespace>),
    /// As a catalog with one level of namespaces answers.
    Refused(Error),
}

pub(super) async fn tables(server: &Server) -> Result<Vec<TableName>> {
    // A 404 in the walk does not mean that the table is missing, so no error may have that kind.
    walk(server).await.map_err(|error| error.with_kind(ErrorKind::Unavailable).context("cannot list the tables"))
}

/// The tables of this namespace. If it has none, those of its other spellings, or else of the nearest namespace.
pub(super) async fn tables_near(server: &Server, wanted: &[String]) -> Result<Vec<TableName>> {
    let mut tables = tables_in(server, wanted).await.unwrap_or_default();
    let spelt = |namespace: &[String]| format!("{}.", namespace.join(".").to_ascii_lowercase());
    let (whole, mut pending) = (spelt(wanted), Vec::from_iter(tables.is_empty().then(Namespace::new)));
    while let Some(parent) = pending.pop() {
        let Children::Listed(children) = children(server, &parent).await? else { continue };
        let (mut fitting, others): (Vec<_>, Vec<_>) =
            children.into_iter().partition(|one| whole.starts_with(&spelt(one)));
        if let (true, Some(level)) = (fitting.is_empty(), wanted.get(parent.len())) {
            let near = nearest(level, others.iter().filter_map(|other| other.last().map(String::as_str)));
            fitting.extend(others.iter().find(|other| other.last().map(String::as_str) == near).cloned());
        }
        for namespace in fitting {
            if spelt(&namespace) == whole || namespace.len() >= wanted.len() {
                tables.extend(tables_in(server, &namespace).await?);
            } else {
                pending.push(namespace);
            }
        }
    }
    Ok(tables)
}

async fn walk(server: &Server) -> Result<Vec<TableName>> {
    let mut level = match children(server, &[]).await? {
        Children::Listed(top_level) => top_level,
        Children::Refused(error) => return Err(error),
    };
    let (mut tables, mut first_refusal, mut has_nesting) = (Vec::new(), None, false);
    while !level.is_empty() {
        let visit = |namespace: Namespace| async move {
            Ok::<_, Error>((tables_in(server, &namespace).await?, children(server, &namespace).await?))
        };
        let mut visits = stream::iter(std::mem::take(&mut level)).map(visit).buffered(NAMESPACES_AT_ONCE).boxed();
        while let Some((found, children)) = visits.try_next().await? {
            tables.extend(found);
            match children {
                Children::Listed(children) => {
                    has_nesting = true;
                    level.extend(children);
                }
                Children::Refused(error) => first_refusal = first_refusal.or(Some(error)),
            }
        }
    }
    // A catalog with one level of namespaces refuses every request for children. One that refuses only some has failed.
    match first_refusal {
        Some(refusal) if has_nesting => Err(refusal),
        _ => Ok(tables),
    }
}

async fn tables_in(server: &Server, namespace: &[String]) -> Result<Vec<TableName>> {
    let url = format!("{}/tables", server.namespace(namespace)?);
    let pages = pages(server, &url, server.client.get(&url).await?).await?;
    let found = pages.into_iter().flat_map(|page| page.identifiers.unwrap_or_default());
    Ok(found.map(|table| TableName::new(table.namespace, table.name)).collect())
}

async fn children(server: &Server, parent: &[String]) -> Result<Children> {
    let url = match parent {
        [] => server.namespaces.clone(),
        _ if server.is_aws => return Ok(Children::Listed(Vec::new())),
        _ => format!("{}?parent={}", server.namespaces, server.levels(parent)),
    };
    let reply = server.client.get(&url).await?;
    if matches!(reply.status, 400 | 404..=406 | 501) {
        return Ok(Children::Refused(reply.refusal()));
    }
    let pages = pages(server, &url, reply).await?;
    let mut children: Vec<_> = pages.into_iter().flat_map(|page| page.namespaces.unwrap_or_default()).collect();
    // A catalog with one level may ignore `parent`, and list the top level again.
    children.retain(|child| child.len() > parent.len() && child.starts_with(parent));
    if children.iter().any(|child| child.len() > DEEPEST_NAMESPACE) {
        return Err(Error::unsupported(format!("a namespace has more than {DEEPEST_NAMESPACE} levels")));
    }
    Ok(Children::Listed(children))
}

/// All the pages of a listing, given the reply to its first request.
async fn pages(server: &Server, url: &str, mut reply: Reply) -> Result<Vec<Page>> {
    let (mut pages, mut tokens) = (Vec::new(), HashSet::new());
    loop {
        let mut page: Page = reply.decode()?;
        let token = page.next_page_token.take().filter(|token| !token.is_empty());
        pages.push(page);
        let Some(token) = token else { return Ok(pages) };
        let next = format!("{url}{}pageToken={}", if url.contains('?') { '&' } else { '?' }, escape(&token));
        if !tokens.insert(token) {
            return Err(Error::unavailable("the catalog repeats a page of its listing"));
        }
        reply = server.client.get(&next).await?;
    }
}
