"""TextCNN as stock Keras has it: texts padded to one length, Adam, and `fit`."""

import keras
import tensorflow as tf

from benchmarks import peer


def build(job: peer.Job) -> keras.Model:
    ids = keras.Input([None], dtype="int32")
    vectors = keras.layers.Embedding(job.vocabulary_size, peer.EMBEDDING_DIM)(ids)
    pooled = [
        keras.layers.GlobalMaxPooling1D()(
            keras.layers.Conv1D(peer.NUM_FILTERS, width, activation="relu")(vectors)
        )
        for width in peer.FILTER_SIZES
    ]
    features = keras.layers.Dropout(peer.DROPOUT)(keras.layers.Concatenate()(pooled))
    return keras.Model(ids, keras.layers.Dense(job.classes)(features))


def main() -> None:
    job, clock = peer.job_from_arguments(), peer.Clock()
    keras.utils.set_random_seed(0)
    model = build(job)
    model.compile(
        keras.optimizers.Adam(peer.LEARNING_RATE),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    rows = tf.data.Dataset.from_tensor_slices((job.ids, job.labels))
    batches = rows.shuffle(len(job.ids)).batch(peer.BATCH_SIZE).prefetch(tf.data.AUTOTUNE)
    tick = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: clock.step_ended(peer.BATCH_SIZE)
    )
    model.fit(batches, epochs=job.epochs, shuffle=False, verbose=0, callbacks=[tick])
    answers = model.predict(job.valid_ids, verbose=0).argmax(axis=1)
    clock.report(job, model.count_params(), float((answers == job.valid_labels).mean()))


if __name__ == "__main__":
    main()
