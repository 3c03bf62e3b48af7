use arrow::datatypes::Schema as ArrowSchema;
use lakecull_core::partition::PartitionRequest;
use lakecull_core::{Field, FieldId, NewTable, Result, Schema, TableName, value};
use lakecull_input::Input;

/// The columns and partitioning of a table to create.
///
/// ```
/// use lakecull::TableDefinition;
/// use lakecull::arrow::datatypes::{DataType, Field, Schema};
///
/// let columns = Schema::new(vec![Field::new("id", DataType::Int64, false), Field::new("day", DataType::Date32, true)]);
/// let definition = TableDefinition::new(&columns)?.partition_by("day")?;
/// # Ok::<(), lakecull::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TableDefinition {
    schema: Schema,
    partition_by: Vec<PartitionRequest>,
}

impl TableDefinition {
    /// Columns of these names and types. A field that is not nullable becomes NOT NULL.
    ///
    /// A type that no table can hold, such as a union or a geometry, is [`Unsupported`](crate::ErrorKind::Unsupported).
    pub fn new(schema: &ArrowSchema) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| {
            let ty = value::type_of(field).map_err(|error| error.context(format!("column \"{}\"", field.name())))?;
            Ok(Field { nullable: field.is_nullable(), ..Field::new(FieldId(0), field.name(), ty) })
        });
        Ok(Self { schema: Schema { fields: fields.collect::<Result<_>>()? }, partition_by: Vec::new() })
    }

    /// Columns that would hold this input, which can still be appended afterwards. Text is read to its end for this.
    ///
    /// URLs are read as the environment says, unless the input has passed [`serve_input`](crate::LakeBuilder::serve_input).
    pub async fn infer(input: &mut Input) -> Result<Self> {
        Ok(Self { schema: input.infer_schema().await?, partition_by: Vec::new() })
    }

    /// Partitions the table by a list such as `region, year(ts), month(ts), bucket(16, user_id)`.
    pub fn partition_by(self, keys: &str) -> Result<Self> {
        let partition_by = PartitionRequest::parse_list(keys)?;
        for key in &partition_by {
            self.schema.column(&key.column)?;
        }
        Ok(Self { partition_by, ..self })
    }

    pub(crate) fn named(self, name: TableName, data_path: Option<String>) -> NewTable {
        NewTable { name, schema: self.schema, partition_by: self.partition_by, data_path }
    }
}
