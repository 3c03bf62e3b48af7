use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, RowSink, SqlError};

use super::{Call, Effect, Moment, Probe};

/// Makes connections whose statements pass a probe one by one, also inside a script.
#[derive(Debug)]
pub(crate) struct WatchedConnector {
    pub(crate) inner: Arc<dyn Connector>,
    pub(crate) probe: Probe,
}

#[async_trait]
impl Connector for WatchedConnector {
    fn dialect(&self) -> Dialect {
        self.inner.dialect()
    }

    fn address(&self) -> &str {
        self.inner.address()
    }

    async fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Connection>, SqlError> {
        let inner = self.probe.intercept(Call::Connect, self.inner.connect(if_missing), lost()).await?;
        Ok(Box::new(WatchedConnection { inner: Some(inner), probe: self.probe.clone() }))
    }
}

struct WatchedConnection {
    /// None once it has been cut.
    inner: Option<Box<dyn Connection>>,
    probe: Probe,
}

#[async_trait]
impl Connection for WatchedConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        self.probe.state().round_trips += 1;
        let mut counts = Vec::new();
        for (index, statement) in script.iter().enumerate() {
            let Some(effect) = self.probe.meet(Call::Statement(statement.clone())) else { continue };
            let takes_effect = matches!(effect, Effect::Cut(Moment::After) | Effect::Hold(Moment::After, _));
            let sent = self.send(script, counts.len()..index + usize::from(takes_effect), sink).await;
            match effect {
                Effect::Hold(_, gate) => gate.pass().await,
                Effect::Cut(_) => return Err(self.cut()),
                // A real error, so that the transaction is left as the database leaves it after one.
                Effect::Refuse => {
                    return Err(self.send(&["AN INJECTED FAULT".to_owned()], 0..1, sink).await.unwrap_err());
                }
                Effect::Straggle(gate) => {
                    let (mut inner, statement) = (self.inner.take().unwrap(), [statement.clone()]);
                    tokio::spawn(async move {
                        gate.pass().await;
                        // The server may have given up on the transaction meanwhile, which is a fate like any other.
                        drop(inner.run(&statement, &mut |_, _| ()).await);
                        inner.close().await;
                        gate.delivered.send_replace(true);
                    });
                    return Err(lost());
                }
            }
            counts.extend(sent?);
        }
        counts.extend(self.send(script, counts.len()..script.len(), sink).await?);
        Ok(counts)
    }

    async fn close(self: Box<Self>) {
        if let Some(inner) = self.inner {
            inner.close().await;
        }
    }
}

impl WatchedConnection {
    async fn send(
        &mut self,
        script: &[String],
        part: Range<usize>,
        sink: &mut RowSink<'_>,
    ) -> Result<Vec<u64>, SqlError> {
        let inner = self.inner.as_mut().ok_or_else(lost)?;
        if part.is_empty() {
            return Ok(Vec::new());
        }
        let outcome =
            inner.run(&script[part.clone()], &mut |statement, cells| sink(part.start + statement, cells)).await;
        self.probe.state().turned_away |= outcome.as_ref().is_err_and(|error| error.class() == ErrorClass::Busy);
        outcome
    }

    fn cut(&mut self) -> SqlError {
        self.inner = None;
        lost()
    }
}

fn lost() -> SqlError {
    SqlError::new(ErrorClass::Lost, "an injected fault broke the connection")
}
