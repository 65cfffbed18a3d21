//! A fixed pool of threads for the data path's arithmetic, behind a bounded queue.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use quorate_engines::Pool;
use quorate_wire::pb::Refusal;
use quorate_wire::pb::use_reply::Outcome;

use crate::queue::FairQueue;
use crate::reply::Reply;
use crate::work::{Task, Work, perform};

/// The data path's threads, as the queues through which they take jobs.
pub(crate) struct Workers {
    queue: Arc<Queue>,
    /// The queue of work for HSMs. It has threads of its own, so that a slow HSM delays no other
    /// key.
    hsm_queue: Option<Arc<Queue>>,
}

type Queue = (Mutex<FairQueue<Job>>, Condvar);
/// How many jobs a worker can run in one pass, from the most down.
type Widths = fn(&Pool) -> &'static [usize];

/// A request that waits for a worker, which drops it after `deadline`.
pub(crate) struct Job {
    pub(crate) kind: JobKind,
    pub(crate) deadline: Instant,
    pub(crate) reply: Reply,
}

/// Whether a job can be batched with others, or runs alone.
pub(crate) enum JobKind {
    /// A partial result, which can share the engine's lanes with others.
    Partial(Work),
    Alone(Box<dyn FnOnce(Reply) + Send>),
    /// As [`Self::Alone`], and it waits for an HSM.
    InHsm(Box<dyn FnOnce(Reply) + Send>),
}

impl Workers {
    pub(crate) fn start(pool: &Arc<Pool>, threads: usize, queue_len: usize) -> Self {
        let start = |name: &str, threads, widths: Widths| {
            let queue = Arc::new((Mutex::new(FairQueue::new(queue_len)), Condvar::new()));
            for _ in 0..threads {
                let (pool, queue) = (pool.clone(), queue.clone());
                let thread = std::thread::Builder::new().name(name.into());
                thread.spawn(move || work(&pool, widths, &queue)).expect("a thread can be started");
            }
            queue
        };
        // Three for each session: one call is in the token, one is queued, and one is being verified.
        let hsm_threads = Some(3 * pool.hsm_sessions()).filter(|threads| *threads > 0);
        Self {
            queue: start("worker", threads, Pool::share_widths),
            hsm_queue: hsm_threads.map(|threads| start("hsm-worker", threads, |_| &[1])),
        }
    }

    /// How many jobs wait, and how many may.
    pub(crate) fn depth(&self) -> (usize, usize) {
        let queue = self.queue.0.lock().unwrap();
        (queue.len(), queue.capacity())
    }

    /// Queues the job. If there is no room, the caller with most jobs hears "busy" at once.
    pub(crate) fn submit(&self, job: Job) {
        let needs_hsm = match &job.kind {
            JobKind::Partial(work) => work.needs_hsm(),
            JobKind::Alone(_) => false,
            JobKind::InHsm(_) => true,
        };
        let queue = self.hsm_queue.as_ref().filter(|_| needs_hsm).unwrap_or(&self.queue);
        let refused = queue.0.lock().unwrap().push(job.reply.charge.account().caller, job);
        match refused {
            Some(job) => job.reply.refuse(Refusal::Busy),
            None => queue.1.notify_one(),
        }
    }
}

fn take(widths: &[usize], (queue, wake): &Queue) -> Vec<Job> {
    let mut queue = wake.wait_while(queue.lock().unwrap(), |queue| queue.len() == 0).unwrap();
    // A pass costs the same however few of its lanes are filled. So RSA shares take the widest that
    // they mostly fill, and leave the rest to other workers.
    let filled = widths.iter().find(|width| queue.len() * 4 >= *width * 3).unwrap_or(&1);
    let first = queue.pop().expect("the queue is not empty");
    let more = match &first.kind {
        JobKind::Partial(Work { task: Task::Rsa(..), .. }) => filled - 1,
        JobKind::Partial(_) => widths[0] - 1,
        JobKind::Alone(_) | JobKind::InHsm(_) => 0,
    };
    [first].into_iter().chain(std::iter::from_fn(|| queue.pop()).take(more)).collect()
}

fn work(pool: &Pool, widths: Widths, queue: &Queue) {
    loop {
        let jobs = take(widths(pool), queue);
        let now = Instant::now();
        let (mut batch, mut others) = (Vec::new(), Vec::new());
        for Job { kind, deadline, reply } in jobs {
            match kind {
                _ if now >= deadline => reply.refuse(Refusal::Busy),
                JobKind::Partial(work) => batch.push((work, reply)),
                JobKind::Alone(step) | JobKind::InHsm(step) => others.push((step, reply)),
            }
        }

        let partials = perform(pool, &batch.iter().map(|(work, _)| work).collect::<Vec<_>>());
        for ((_, reply), partial) in batch.into_iter().zip(partials) {
            match partial {
                Ok(partial) => reply.send(Outcome::Partial(partial), "ok"),
                Err(refusal) => reply.refuse(refusal),
            }
        }
        others.into_iter().for_each(|(step, reply)| step(reply));
    }
}
