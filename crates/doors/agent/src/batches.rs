//! Lets concurrent callers share one request to the nodes, and one check of its answer.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use quorate_client::Error;
use quorate_protocol::curve::MAX_BATCH;
use tokio::sync::oneshot;

/// Requests to the nodes at once for one queue: one is on the wire while the other is checked.
const MAX_RUNNERS: usize = 2;
const MAX_WAITING_ELEMENTS: usize = 16 * MAX_BATCH;

/// The id of a key, or of one of its versions.
type QueueId = [u8; 16];

pub(crate) struct Batches<In, Out, Refusal>(Mutex<HashMap<QueueId, Queue<In, Out, Refusal>>>);

struct Queue<In, Out, Refusal> {
    jobs: VecDeque<Job<In, Out, Refusal>>,
    elements: usize,
    runners: usize,
}

struct Job<In, Out, Refusal> {
    elements: Vec<In>,
    reply: oneshot::Sender<Result<Vec<Out>, Refusal>>,
}

impl<In, Out, Refusal> Batches<In, Out, Refusal>
where
    In: Send + 'static,
    Out: Send + 'static,
    Refusal: Clone + From<Error> + Send + 'static,
{
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// Takes 1 to [`MAX_BATCH`] elements. It never waits for a batch to fill. `ask` gives a result
    /// for each element, and serves the other callers of the same queue too.
    pub(crate) async fn submit<F>(
        self: &Arc<Self>,
        id: QueueId,
        elements: Vec<In>,
        ask: impl Fn(Vec<In>) -> F + Send + 'static,
    ) -> Result<Vec<Out>, Refusal>
    where
        F: Future<Output = Result<Vec<Out>, Error>> + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        {
            let mut queues = self.0.lock().unwrap();
            let empty = || Queue { jobs: VecDeque::new(), elements: 0, runners: 0 };
            let queue = queues.entry(id).or_insert_with(empty);
            if queue.elements + elements.len() > MAX_WAITING_ELEMENTS {
                return Err(Error::Busy.into());
            }
            queue.elements += elements.len();
            queue.jobs.push_back(Job { elements, reply });
            if queue.runners < MAX_RUNNERS {
                queue.runners += 1;
                tokio::spawn(self.clone().run(id, ask));
            }
        }
        answer.await.unwrap_or_else(|_| Err(Error::Busy.into()))
    }

    async fn run<F>(self: Arc<Self>, id: QueueId, ask: impl Fn(Vec<In>) -> F)
    where
        F: Future<Output = Result<Vec<Out>, Error>>,
    {
        while let Some(mut jobs) = self.take(id) {
            let lens: Vec<_> = jobs.iter().map(|job| job.elements.len()).collect();
            let elements = jobs.iter_mut().flat_map(|job| job.elements.drain(..)).collect();
            let asked = ask(elements);
            let mut results = asked.await.map(Vec::into_iter).map_err(Refusal::from);
            for (job, len) in jobs.into_iter().zip(lens) {
                let own = results.as_mut().map(|all| all.take(len).collect());
                let _ = job.reply.send(own.map_err(|refusal| refusal.clone()));
            }
        }
    }

    /// The jobs for the next batch. With none, the runner has ended.
    fn take(&self, id: QueueId) -> Option<Vec<Job<In, Out, Refusal>>> {
        let mut queues = self.0.lock().unwrap();
        let queue = queues.get_mut(&id).expect("a queue outlives its runners");
        let (mut jobs, mut len) = (Vec::new(), 0);
        while let Some(job) = queue.jobs.pop_front_if(|job| len + job.elements.len() <= MAX_BATCH) {
            queue.elements -= job.elements.len();
            if !job.reply.is_closed() {
                len += job.elements.len();
                jobs.push(job);
            }
        }
        if jobs.is_empty() {
            queue.runners -= 1;
            if queue.runners == 0 {
                queues.remove(&id);
            }
        }
        (!jobs.is_empty()).then_some(jobs)
    }
}
