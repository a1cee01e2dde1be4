/* Runs a deployed model with no Python. ../python/deployment.py writes the model, and builds and checks this program.
 *
 *   classify FOLDER [DEVICE] < images > scores
 *
 * It reads batches of images as raw floats until its input ends, and writes their scores likewise. */
#include <stdio.h>

#include "classifier.h"

static float images[CLASSIFIER_IN_IMAGES_SIZE];
static float scores[CLASSIFIER_OUT_OUTPUT_SIZE];

int main(int argc, char** argv) {
  if (argc < 2) {
    fputs("usage: classify FOLDER [DEVICE] < images > scores\n", stderr);
    return 2;
  }
  opgraph_model* model = opgraph_open(argv[1], "classifier", argc > 2 ? argv[2] : NULL);
  int has_failed = model == NULL;
  while (!has_failed && fread(images, sizeof images, 1, stdin) == 1) {
    has_failed = classifier_run(model, images, scores) != 0;
    if (!has_failed) fwrite(scores, sizeof scores, 1, stdout);
  }
  if (has_failed) fprintf(stderr, "classify: %s\n", opgraph_last_error());
  opgraph_close(model);
  return has_failed;
}
