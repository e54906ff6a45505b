//! The gRPC codec: prost's, with a look at each request before it is decoded.

mod screen;

use std::marker::PhantomData;

use prost::{Message, Name, bytes::Buf};
use tonic::{
    Status,
    codec::{BufferSettings, DecodeBuf, Decoder},
};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// Each direction of each call has a buffer, which grows for a large message. With tonic's 8 KiB,
/// the three calls of each of 10,000 daemons would in time hold half a gigabyte.
const BUFFER_BYTES: usize = 1024;
/// Messages that are ready together are written in pieces of about this size, as tonic's are.
const WRITE_BYTES: usize = 32 * 1024;

fn buffers() -> BufferSettings {
    BufferSettings::new(BUFFER_BYTES, WRITE_BYTES)
}

/// Encodes messages of type `E`, and decodes those of type `D`.
pub(crate) struct Codec<E, D>(PhantomData<(E, D)>);

impl<E, D> Default for Codec<E, D> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<E, D> tonic::codec::Codec for Codec<E, D>
where
    E: Message + Send + 'static,
    D: Message + Name + Default + Send + 'static,
{
    type Encode = E;
    type Decode = D;
    type Encoder = ProstEncoder<E>;
    type Decoder = ScreeningDecoder<D>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(buffers())
    }

    fn decoder(&mut self) -> Self::Decoder {
        ScreeningDecoder(ProstDecoder::new(buffers()))
    }
}

pub(crate) struct ScreeningDecoder<D>(ProstDecoder<D>);

impl<D: Message + Name + Default> Decoder for ScreeningDecoder<D> {
    type Item = D;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<D>, Status> {
        // tonic gathers a whole message in one piece before it has it decoded.
        screen::screen(D::NAME, buffer.chunk())?;
        self.0.decode(buffer)
    }
}
