//! A table's sort order.

use lakecull_core::{FieldId, Schema, SortKey, SortOrder};
use serde_json::Value as Json;

use super::spec::parse_transform;

/// The order that new files are written in. Sorting is optional, so an order that cannot be obeyed in full, as with an
/// unknown transform or a dropped column, counts as none.
pub(super) fn default_order(orders: &Json, id: &Json, schema: &Schema) -> Option<SortOrder> {
    let order = orders.as_array()?.iter().find(|order| order["order-id"] == *id)?;
    let keys: Vec<SortKey> =
        order["fields"].as_array()?.iter().map(|field| key(field, schema)).collect::<Option<_>>()?;
    (!keys.is_empty()).then_some(SortOrder { id: id.as_i64(), keys })
}

fn key(field: &Json, schema: &Schema) -> Option<SortKey> {
    let source = match field["source-ids"].as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some(_) => return None,
        None => &field["source-id"],
    };
    let source = FieldId(source.as_i64()?.try_into().ok()?);
    let transform = parse_transform(field["transform"].as_str()?)?;
    transform.result_type(&schema.field(source).ok()?.ty).ok()?;
    let either = |name: &str, no: &str, yes: &str| {
        let text = field[name].as_str()?.to_ascii_lowercase();
        (text == no || text == yes).then(|| text == yes)
    };
    let descending = either("direction", "asc", "desc")?;
    Some(SortKey { source, transform, descending, nulls_first: either("null-order", "nulls-last", "nulls-first")? })
}
