use std::io::{self, Seek, SeekFrom};

use quorate_envelope::{CHUNK_LEN, MAX_HEAD_LEN, Stopped};
use quorate_protocol::curve::CurveKeys;

use super::*;

const STRIDE: usize = 4 + CHUNK_LEN + 16;

/// An object of two full chunks and a short one, and where its first chunk starts.
fn sample() -> (Vec<u8>, usize) {
    let object = FIRST.encrypt(&pattern(2 * CHUNK_LEN + 100), b"");
    let start = object.len() - 2 * STRIDE - 120;
    (object, start)
}

fn refusal(object: &[u8]) -> String {
    FIRST.decrypt(object, b"").unwrap_err().to_string()
}

#[test]
fn every_length_around_a_chunk_comes_back() {
    for key in CURVES.map(|curve| Key { curve, ..FIRST }) {
        for len in [0, 1, CHUNK_LEN - 1, CHUNK_LEN, CHUNK_LEN + 1, 3 * CHUNK_LEN] {
            let plaintext = pattern(len);
            assert_eq!(key.decrypt(&key.encrypt(&plaintext, b"a"), b"a").unwrap(), plaintext);
        }
    }
}

#[test]
fn any_number_of_threads_can_finish_an_object() {
    let plaintext = pattern(40 * CHUNK_LEN + 5);
    for len in [0, 8 * CHUNK_LEN - 1, 8 * CHUNK_LEN, 9 * CHUNK_LEN, plaintext.len()] {
        for (threads, begun) in [(1, 0), (2, 0), (2, CHUNK_LEN), (3, CHUNK_LEN + 7)] {
            let (start, rest) = plaintext[..len].split_at(begun.min(len));
            let mut encryptor = FIRST.recipient().encrypt(Vec::new(), b"").unwrap();
            encryptor.write_all(start).unwrap();
            let object = encryptor.finish_from(rest, threads.try_into().unwrap()).unwrap();
            assert!(FIRST.decrypt(&object, b"").unwrap() == plaintext[..len], "{len}, {threads}");
        }
    }
}

/// Gives its bytes in reads of uneven lengths, as a pipe does.
struct Uneven<'a>(&'a [u8], usize);

impl Read for Uneven<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_vectored(&mut [io::IoSliceMut::new(buffer)])
    }

    fn read_vectored(&mut self, buffers: &mut [io::IoSliceMut]) -> io::Result<usize> {
        self.1 = (self.1 * 31 + 7) % 200_003;
        let len = (&self.0[..self.0.len().min(self.1 + 1)]).read_vectored(buffers)?;
        self.0 = &self.0[len..];
        Ok(len)
    }
}

#[test]
fn threads_release_and_refuse_just_what_one_reader_does() {
    let (plaintext, threads) = (pattern(20 * CHUNK_LEN), 3.try_into().unwrap());
    let encryptor = FIRST.recipient().encrypt(Vec::new(), b"").unwrap();
    let object = encryptor.finish_from(Uneven(&plaintext, 1), threads).unwrap();
    assert!(FIRST.decrypt(&object, b"").unwrap() == plaintext);

    let (start, mut variants) = (object.len() - 20 * STRIDE - 20, vec![object.clone()]);
    variants.push([&object[..], b"!"].concat());
    for at in [0, 1, 9, 19].map(|index| start + index * STRIDE) {
        for at in [at, at + 1, at + 3, at + 4, at + STRIDE - 1, at + STRIDE + 19] {
            variants.push(object[..at].to_vec());
            variants.push([&object[..at], &[object[at] ^ 1], &object[at + 1..]].concat());
        }
    }
    let (wrap, body) = Head::read(&object[..]).unwrap().whole().unwrap();
    let key = wrap.open(&multiply(FIRST.curve, &FIRST.private(), &wrap)).unwrap();
    for (number, variant) in variants.iter().enumerate() {
        let open = || Decryptor::new(Uneven(&variant[start..], number), &body, &key, b"").unwrap();
        let (mut alone, mut together) = (Vec::new(), Vec::new());
        let expected = open().read_to_end(&mut alone).err().map(|error| error.to_string());
        let told = open().finish_into(&mut together, threads).err().map(|error| error.to_string());
        assert_eq!((told.is_none(), told), (number == 0, expected), "{number}");
        assert!(alone == together, "{number}");
    }
}

#[test]
fn a_failure_on_any_thread_is_told_and_leaves_no_whole_object() {
    let threads = 3.try_into().unwrap();
    for len in (0..4).map(|batches| batches * 8 * CHUNK_LEN + 1000) {
        let mut object = Vec::new();
        let encryptor = FIRST.recipient().encrypt(&mut object, b"").unwrap();
        let folder = std::fs::File::open(".").unwrap();
        let ended = encryptor.finish_from(io::repeat(1).take(len as u64).chain(folder), threads);
        assert!(matches!(ended, Err(Stopped::Reading(_))));
        assert!(refusal(&object).contains("truncated"));

        let mut room = vec![0; len];
        let encryptor = FIRST.recipient().encrypt(&mut room[..], b"").unwrap();
        assert!(matches!(encryptor.finish_from(io::repeat(1), threads), Err(Stopped::Writing(_))));
    }
}

#[test]
fn no_flipped_bit_goes_unnoticed() {
    for key in CURVES.map(|curve| Key { curve, ..FIRST }) {
        let object = key.encrypt(b"secret", b"");
        for bit in 0..8 * object.len() {
            let mut altered = object.clone();
            altered[bit / 8] ^= 1 << (bit % 8);
            assert!(key.decrypt(&altered, b"").is_err(), "bit {bit}");
        }
    }
}

#[test]
fn a_cut_anywhere_is_called_truncation() {
    let (object, start) = sample();
    let around = |at: usize| at - 21..at + 21;
    let cuts = (4..start + 21).chain(around(start + STRIDE)).chain(around(start + 2 * STRIDE));
    for len in cuts.chain([object.len() - 1]) {
        assert!(refusal(&object[..len]).contains("truncated"), "at {len}");
        let sought =
            FIRST.open(&object[..len], b"").and_then(|mut it| Ok(it.seek(SeekFrom::Start(1))?));
        assert!(sought.is_err(), "at {len}");
    }
}

#[test]
fn chunks_cannot_be_moved_dropped_or_added() {
    let (object, start) = sample();
    let (head, chunks) = (&object[..start], object[start..].chunks(STRIDE).collect::<Vec<_>>());
    let other = sample().0;
    let (first, second, last) = (chunks[0], chunks[1], chunks[2]);
    for (parts, why) in [
        (vec![head, second, first, last], "starts at byte 0"),
        (vec![head, first, last], "starts at byte 65536"),
        (vec![head, first, first, last], "starts at byte 65536"),
        (vec![head, first, &other[start + STRIDE..]], "starts at byte 65536"),
        (vec![head, first, second, last, b"!"], "more bytes follow"),
    ] {
        assert!(refusal(&parts.concat()).contains(why), "{why}");
    }
}

#[test]
fn only_authentic_chunks_come_out_and_a_failure_is_never_an_end() {
    let (mut object, start) = sample();
    object[start + STRIDE + 9] ^= 1;
    let (mut decryptor, mut released) = (FIRST.open(&object, b"").unwrap(), Vec::new());
    assert!(decryptor.read_to_end(&mut released).is_err());
    assert_eq!(released, pattern(CHUNK_LEN));
    assert!(decryptor.read(&mut [0; 8]).is_err());
}

#[test]
fn any_range_can_be_read_past_a_damaged_chunk() {
    let (mut object, start) = sample();
    object[start + 9] ^= 1;
    let (plaintext, mut decryptor) =
        (pattern(2 * CHUNK_LEN + 100), FIRST.open(&object, b"").unwrap());
    assert_eq!(decryptor.seek(SeekFrom::End(0)).unwrap(), plaintext.len() as u64);
    for offset in [2 * CHUNK_LEN + 99, CHUNK_LEN, 2 * CHUNK_LEN - 3, 2 * CHUNK_LEN + 100, 1 << 40] {
        let mut part = Vec::new();
        decryptor.seek(SeekFrom::Start(offset as u64)).unwrap();
        decryptor.by_ref().take(50).read_to_end(&mut part).unwrap();
        assert!(plaintext.iter().skip(offset).take(50).eq(&part), "at {offset}");
    }
    decryptor.rewind().unwrap();
    assert!(decryptor.read(&mut [0]).is_err());
}

#[test]
fn a_refused_seek_leaves_the_position() {
    let (object, mut plaintext) = (sample().0, Vec::new());
    let mut decryptor = FIRST.open(&object, b"").unwrap();
    assert!(decryptor.seek(SeekFrom::End(-1_000_000)).is_err());
    decryptor.read_to_end(&mut plaintext).unwrap();
    assert_eq!(plaintext, pattern(2 * CHUNK_LEN + 100));
}

#[test]
fn a_context_must_be_repeated_exactly() {
    let (bound, free) = (FIRST.encrypt(b"x", b"a/b"), FIRST.encrypt(b"x", b""));
    assert!(matches!(FIRST.decrypt(&bound, b"a/c"), Err(Error::WrongContext)));
    assert!(matches!(FIRST.decrypt(&bound, b""), Err(Error::ContextNeeded)));
    assert!(matches!(FIRST.decrypt(&free, b"a/b"), Err(Error::ContextUnwanted)));
}

#[test]
fn a_wrap_opens_under_one_key_and_fits_one_body() {
    let (object, other) = (FIRST.encrypt(b"x", b""), FIRST.encrypt(b"y", b""));
    assert!(matches!(FIRST.version(2).decrypt(&object, b""), Err(Error::AlteredHeader)));
    let len = wrap_of(&object).to_bytes().len();
    assert!(refusal(&[&other[..len], &object[len..]].concat()).contains("another object"));
    assert!(refusal(&object[len..]).contains("without its wrap"));
}

#[test]
fn a_detached_wrap_and_its_body_make_an_object() {
    let sealer = FIRST.recipient().sealers(1).remove(0);
    let wrap = sealer.wrap().to_bytes();
    let body = sealer.detached(Vec::new(), b"").unwrap().finish().unwrap();
    assert_eq!(FIRST.decrypt(&[wrap, body].concat(), b"").unwrap(), b"");
}

#[test]
fn foreign_and_newer_files_are_told_apart() {
    for foreign in [&b""[..], b"Q", b"QUORATE_HOME=/etc/quorate", &[0; 600]] {
        assert!(matches!(Head::read(foreign), Err(Error::Foreign)));
    }
    let mut object = FIRST.encrypt(b"x", b"");
    let body_at = wrap_of(&object).to_bytes().len();
    object[body_at + 8] = 3;
    assert!(matches!(Head::read(&object[..]), Err(Error::NewerFormat(3))));
    object[body_at + 8] = 4;
    assert!(matches!(Head::read(&object[..]), Err(Error::NewerFormat(4))));
    object[8] = 2;
    assert!(matches!(Head::read(&object[..]), Err(Error::NewerFormat(2))));
}

#[test]
fn the_longest_wrap_fits_a_sector() {
    let public = Curve::P256.public_key_for(&FIRST.private()).unwrap();
    let named = |name: &str| Recipient::new((name, [0; 16]), (1, [0; 16]), public.clone());
    let sealer = named(&"n".repeat(253)).unwrap().sealers(1).remove(0);
    assert!(sealer.wrap().to_bytes().len() <= 512);
    let encryptor = sealer.of_file(source(FileKind::File, 0, 0)).attached(Vec::new(), b"");
    assert_eq!(encryptor.unwrap().finish().unwrap().len() - 20, MAX_HEAD_LEN);
    assert!(named(&"n".repeat(254)).is_none() && named("a\nb").is_none());
}

#[test]
fn nothing_is_sealed_again_after_a_failed_write() {
    struct FailsOnce(usize);
    impl Write for FailsOnce {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += 1;
            if self.0 == 3 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut encryptor = FIRST.recipient().encrypt(FailsOnce(0), b"").unwrap();
    assert!(encryptor.write_all(&pattern(CHUNK_LEN + 1)).is_err());
    assert!(encryptor.write(b"more").is_err() && encryptor.finish().is_err());
}
