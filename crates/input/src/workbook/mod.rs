//! Excel workbooks as input. `calamine` reads the cells, and [`markup`] what it leaves out.

mod formats;
mod markup;
mod rows;

use std::fmt::Display;
use std::io::BufReader;
use std::sync::Arc;

use calamine::{DataRef, Reader, Sheet, SheetType, SheetVisible, Xlsx, XlsxError};
use lakecull_core::{Error, Result};

use self::markup::Package;
use self::rows::Rows;
use crate::input_file::InputFile;
use crate::names::listed;
use crate::target::Target;
use crate::text::Grid;

type Workbook = Xlsx<BufReader<InputFile>>;

/// Lets `read` have the sheet that is meant.
pub(crate) fn with_sheet<T>(
    file: &InputFile,
    name: &str,
    target: &Target,
    read: impl FnOnce(Grid<'_>) -> Result<T>,
) -> Result<T> {
    let in_file = |error: Error| error.context(name);
    let mut package = Package::open(file, target.options.expansion_limit()).map_err(in_file)?;
    let mut workbook = Xlsx::new(BufReader::new(file.clone())).map_err(damaged).map_err(in_file)?;
    let sheet = choose_sheet(&mut workbook, name, target).map_err(in_file)?;
    let markup = package.markup(&sheet).map_err(in_file)?;
    let name: Arc<str> = format!("{name}, sheet \"{sheet}\"").into();
    let is_1904 = workbook.has_1904_epoch();
    let cells = workbook.worksheet_cells_reader(&sheet).map_err(|error| damaged(error).context(&name))?;
    let rows = Rows::new(cells, markup, is_1904, package.size, Arc::clone(&name), &target.options);
    read(Grid::of_sheet(rows, name, target)?)
}

/// The sheet that the options name, or else the only visible one that has a value.
fn choose_sheet(workbook: &mut Workbook, file: &str, target: &Target) -> Result<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let sheets: Vec<Sheet> = sheets.cloned().collect();
    if let Some(wanted) = &target.options.sheet {
        let names: Vec<String> = sheets.into_iter().map(|sheet| sheet.name).collect();
        let found = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()).cloned();
        return found.ok_or_else(|| Error::invalid(format!("there is no sheet \"{wanted}\" among {}", listed(&names))));
    }
    let (mut visible, mut hidden) = (Vec::new(), Vec::new());
    for sheet in &sheets {
        if has_values(workbook, &sheet.name).map_err(damaged)? {
            if sheet.visible == SheetVisible::Visible { &mut visible } else { &mut hidden }.push(sheet.name.as_str());
        }
    }
    let refuse = |why: String, first: &str| {
        Err(Error::invalid(format!("{why}; name the one to read, as in `ReadOptions::sheet({first:?})`")))
    };
    match (&visible[..], &hidden[..]) {
        ([], []) => sheets.first().map(|sheet| sheet.name.clone()).ok_or_else(|| damaged("it has no sheet")),
        ([], [first, ..]) => refuse(format!("only hidden sheets have values: {}", listed(&hidden)), first),
        ([only], _) => {
            if !hidden.is_empty() {
                target.notes.add(format!("{file}: read the sheet \"{only}\", and not the hidden {}", listed(&hidden)));
            }
            Ok((*only).to_owned())
        }
        ([first, ..], _) => refuse(format!("several sheets have values: {}", listed(&visible)), first),
    }
}

fn has_values(workbook: &mut Workbook, sheet: &str) -> Result<bool, XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        if cell.value != DataRef::Empty || cell.formula.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn damaged(why: impl Display) -> Error {
    Error::invalid(format!("this is not a whole .xlsx workbook ({why}); save it again"))
}
