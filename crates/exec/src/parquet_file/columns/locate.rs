//! Finding a field in a file.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use lakecull_core::{ColumnFacts, ColumnLookup, ConstantColumn, Error, Field, FieldId, Result, Type, Value, Zone};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use super::convert::{Conversion, absent_value, overriding_value};
use super::lineage::Inherited;
use super::matching::{Candidate, Matching};
use super::{Leaf, TableFile};
use crate::parquet_file::ParquetFile;

/// Where the values of one field come from.
#[derive(Debug)]
pub(crate) enum Column {
    Constant(Value, Type),
    Stored(Box<StoredColumn>),
    /// Row ids or versions: the stored ones, if the file has such a column, and for the other rows the inherited ones.
    Lineage(Option<Box<StoredColumn>>, Inherited),
}

/// A field that is decoded from the file.
#[derive(Debug)]
pub(crate) struct StoredColumn {
    /// The top-level column, cut down to the structs that lead to the field.
    pub(super) root: TypePtr,
    /// What the Arrow reader is to make of `root`.
    pub(super) arrow: FieldRef,
    /// The file's leaves under `root`.
    pub(super) leaves: Range<usize>,
    /// The number of structs above the field.
    pub(super) depth: usize,
    pub(super) conversion: Conversion,
    pub(super) leaf: Option<Leaf>,
}

impl TableFile {
    /// A top-level column, or a field nested in structs.
    pub(crate) fn column(&self, id: FieldId) -> Result<Column> {
        if id == FieldId::ROW_ID {
            return self.row_ids();
        }
        let (path, field) = (self.schema.path(id)?, self.schema.field(id)?);
        let constants = &self.entry.constants;
        let mut nodes = top_level(&self.parquet);
        let mut matching =
            Matching::top_level(&self.entry.lookup, nodes.iter().any(|node| candidate(node).1.is_some()));
        if matches!(matching, Matching::Names([])) && matches!(self.entry.lookup, ColumnLookup::IdsElseNames(_)) {
            return Err(Error::unsupported(format!(
                "{} has no field ids, and the table has no name mapping to find its columns by; set \
                 schema.name-mapping.default",
                self.parquet.location
            )));
        }
        let mut siblings = self.schema.fields.as_slice();
        let mut route = Vec::new();
        for (depth, step) in path.iter().enumerate() {
            let overridden = overriding_value(step, constants).is_some();
            let found = matching.find(step, siblings, nodes.iter().map(candidate)).filter(|_| !overridden);
            let Some((index, inner)) = found else {
                let value = nested_value(&path[depth..], constants)?;
                if depth == 0 || value.is_null() {
                    return Ok(Column::Constant(value, field.ty.clone()));
                }
                // The value holds only where the structs above it are present, which any of their members can tell.
                route.push(0);
                return StoredColumn::build(&self.parquet, &route, field, |_| {
                    Ok(Conversion::Constant(value, field.ty.clone()))
                });
            };
            route.push(index);
            matching = inner;
            if depth + 1 < path.len() {
                let (Type::Struct(members), true) = (&step.ty, is_struct(&nodes[index])) else {
                    return Err(self.parquet.damaged(format_args!("column \"{}\" is not a struct in it", step.name)));
                };
                (siblings, nodes) = (members, nodes[index].get_fields());
            }
        }
        StoredColumn::build(&self.parquet, &route, field, |stored| Conversion::plan(field, stored, matching, constants))
    }
}

impl Column {
    /// The top-level column at this index, read as a scalar type.
    pub(crate) fn at(file: &ParquetFile, index: usize, ty: Type) -> Result<Self> {
        let field = Field::new(FieldId(0), top_level(file)[index].name(), ty);
        StoredColumn::build(file, &[index], &field, |stored| Conversion::plan(&field, stored, Matching::Ids, &[]))
    }

    /// The index of the top-level column with this field id.
    pub(crate) fn index_of(file: &ParquetFile, id: i32) -> Option<usize> {
        top_level(file).iter().position(|node| candidate(node).1 == Some(id))
    }

    /// The one leaf that holds the field, if it has one value per row.
    pub(crate) fn leaf(&self) -> Option<&Leaf> {
        match self {
            Self::Stored(stored) => stored.leaf.as_ref(),
            Self::Constant(..) | Self::Lineage(..) => None,
        }
    }

    /// What is decoded from the file for it.
    pub(super) fn stored(&self) -> Option<&StoredColumn> {
        match self {
            Self::Stored(stored) | Self::Lineage(Some(stored), _) => Some(stored),
            Self::Constant(..) | Self::Lineage(None, _) => None,
        }
    }

    /// The leaves of a top-level column whose pages could be copied into a column of the node `target`, and read there
    /// as the same values. None if its nesting, its nullability or any type differs.
    pub(crate) fn leaves_that_fit(&self, file: &ParquetFile, target: &Node) -> Option<Vec<Leaf>> {
        let stored = self.stored().filter(|stored| stored.depth == 0 && same_layout(&stored.root, target))?;
        let types = stored.conversion.leaf_types(stored.arrow.data_type())?;
        let leaf = |(index, (stored, ty)): (usize, (&DataType, &Type))| {
            Leaf::new(file, index, stored.clone(), ty.clone(), target.is_group())
        };
        let leaves: Vec<Leaf> = stored.leaves.clone().zip(types).map(leaf).collect();
        (leaves.len() == stored.leaves.len() && leaves.iter().all(Leaf::needs_no_check)).then_some(leaves)
    }

    /// The file's leaves that must be read for it.
    pub(crate) fn leaves(&self) -> Range<usize> {
        self.stored().map_or(0..0, |stored| stored.leaves.clone())
    }

    /// The bytes that must be read for it in one row group.
    pub(crate) fn ranges(&self, file: &ParquetFile, group: usize) -> Result<Vec<Range<u64>>> {
        self.leaves().map(|leaf| file.chunk_range(group, leaf)).collect()
    }

    /// What the footer proves about it in one row group.
    pub(crate) fn facts(&self, file: &ParquetFile, group: usize, zone: Zone) -> ColumnFacts {
        match self {
            Self::Constant(value, _) => ColumnFacts::constant(value),
            _ => self.leaf().map_or(ColumnFacts::UNKNOWN, |leaf| leaf.group_facts(file, group, zone)),
        }
    }
}

impl StoredColumn {
    /// `route` gives the index of the column, then of each struct member down to the one to read.
    fn build(
        file: &ParquetFile,
        route: &[usize],
        field: &Field,
        conversion: impl FnOnce(&DataType) -> Result<Conversion>,
    ) -> Result<Column> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            file.damaged(format_args!("column \"{}\" has a type that cannot be read ({cause})", field.name))
        };
        let (root, leaves) = cut(top_level(file), route).map_err(|error| unreadable(&error))?;
        let natural = schema_of(vec![Arc::clone(&root)]).and_then(|schema| parquet_to_arrow_schema(&schema, None));
        let natural = natural.map_err(|error| unreadable(&error))?;
        let natural = natural.fields().first().ok_or_else(|| unreadable(&"it is empty"))?;
        let descriptors = &file.metadata.file_metadata().schema_descr().columns()[leaves.clone()];
        let mut physical = descriptors.iter().map(|leaf| leaf.physical_type());
        let arrow = with_int96_as(natural, &int96_type(&field.ty), &mut physical);

        let depth = route.len() - 1;
        let mut stored = arrow.data_type();
        for _ in 0..depth {
            let DataType::Struct(members) = stored else { return Err(unreadable(stored)) };
            stored = members.first().ok_or_else(|| unreadable(&"it is empty"))?.data_type();
        }
        let conversion = conversion(stored).map_err(|error| error.context(&file.location))?;
        let leaf = matches!(conversion, Conversion::Scalar(_))
            .then(|| Leaf::new(file, leaves.start, stored.clone(), field.ty.clone(), depth > 0));
        Ok(Column::Stored(Box::new(Self { root, arrow, leaves, depth, conversion, leaf })))
    }
}

/// A schema of just these top-level columns.
pub(super) fn schema_of(columns: Vec<TypePtr>) -> ParquetResult<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Arc::new(Node::group_type_builder("schema").with_fields(columns).build()?)))
}

fn top_level(file: &ParquetFile) -> &[TypePtr] {
    members(file.metadata.file_metadata().schema())
}

fn members(node: &Node) -> &[TypePtr] {
    if node.is_group() { node.get_fields() } else { &[] }
}

fn candidate(node: &TypePtr) -> Candidate<'_> {
    let info = node.get_basic_info();
    (info.name(), info.has_id().then(|| info.id()))
}

fn is_struct(node: &Node) -> bool {
    let info = node.get_basic_info();
    let repeated = info.has_repetition() && info.repetition() == Repetition::REPEATED;
    !members(node).is_empty() && !repeated && info.converted_type() == ConvertedType::NONE
}

/// Whether two nodes give their values the same levels and the same bytes. Names, ids and annotations may differ.
fn same_layout(left: &Node, right: &Node) -> bool {
    let repetition = |node: &Node| node.get_basic_info().has_repetition().then(|| node.get_basic_info().repetition());
    let same_content = match (left, right) {
        (Node::GroupType { fields: left, .. }, Node::GroupType { fields: right, .. }) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same_layout(left, right))
        }
        (
            Node::PrimitiveType { physical_type: left, type_length: left_length, .. },
            Node::PrimitiveType { physical_type: right, type_length: right_length, .. },
        ) => left == right && (*left != Physical::FIXED_LEN_BYTE_ARRAY || left_length == right_length),
        _ => false,
    };
    same_content && repetition(left) == repetition(right)
}

fn leaf_count(node: &TypePtr) -> usize {
    if node.is_group() { node.get_fields().iter().map(leaf_count).sum() } else { 1 }
}

/// The column that `route` starts at, pruned to the struct members along the route, and the file's leaves under it.
fn cut(nodes: &[TypePtr], route: &[usize]) -> ParquetResult<(TypePtr, Range<usize>)> {
    let node = &nodes[route[0]];
    let before: usize = nodes[..route[0]].iter().map(leaf_count).sum();
    if route.len() == 1 {
        return Ok((with_raw_intervals(node)?, before..before + leaf_count(node)));
    }
    let (member, leaves) = cut(node.get_fields(), &route[1..])?;
    let cut = Node::GroupType { basic_info: node.get_basic_info().clone(), fields: vec![member] };
    Ok((Arc::new(cut), before + leaves.start..before + leaves.end))
}

/// The Arrow reader drops the months of an INTERVAL, so it is shown twelve plain bytes instead.
fn with_raw_intervals(node: &TypePtr) -> ParquetResult<TypePtr> {
    let info = node.get_basic_info();
    Ok(match &**node {
        Node::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(with_raw_intervals).collect::<ParquetResult<_>>()?;
            Arc::new(Node::GroupType { basic_info: basic_info.clone(), fields })
        }
        Node::PrimitiveType { physical_type, type_length, .. } if info.converted_type() == ConvertedType::INTERVAL => {
            let raw = Node::primitive_type_builder(info.name(), *physical_type).with_length(*type_length);
            Arc::new(raw.with_repetition(info.repetition()).with_id(candidate(node).1).build()?)
        }
        Node::PrimitiveType { .. } => Arc::clone(node),
    })
}

/// INT96 says nothing of unit or zone, and in nanoseconds it would wrap around outside the years 1677 to 2262.
fn int96_type(ty: &Type) -> DataType {
    fn holds(ty: &Type, test: fn(&Type) -> bool) -> bool {
        test(ty) || ty.children().iter().any(|child| holds(&child.ty, test))
    }
    let nanos =
        |ty: &Type| matches!(ty, Type::Timestamp(TimeUnit::Nanosecond) | Type::TimestampTz(TimeUnit::Nanosecond));
    let unit = if holds(ty, nanos) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    DataType::Timestamp(unit, holds(ty, |ty| matches!(ty, Type::TimestampTz(_))).then(|| "UTC".into()))
}

fn with_int96_as(field: &FieldRef, int96: &DataType, leaves: &mut dyn Iterator<Item = Physical>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| with_int96_as(member, int96, leaves)).collect())
        }
        DataType::List(element) => DataType::List(with_int96_as(element, int96, leaves)),
        DataType::Map(entry, sorted) => DataType::Map(with_int96_as(entry, int96, leaves), *sorted),
        _ if leaves.next() == Some(Physical::INT96) => int96.clone(),
        _ => return Arc::clone(field),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The value of the last field of `path` when the file lacks the first.
fn nested_value(path: &[&Field], constants: &[ConstantColumn]) -> Result<Value> {
    let start = path.iter().rposition(|field| constants.iter().any(|constant| constant.field == field.id)).unwrap_or(0);
    let mut value = absent_value(path[start], constants)?;
    for pair in path[start..].windows(2) {
        let index = pair[0].ty.children().iter().position(|member| member.id == pair[1].id);
        value = match (value, index) {
            (Value::Nested(members), Some(index)) => members.get(index).unwrap_or(&Value::Null),
            _ => &Value::Null,
        };
    }
    Ok(value.clone())
}
