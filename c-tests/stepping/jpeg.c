/* A workload in libjpeg-turbo, whose assembly has no tables and realigns the stack. */
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

enum { SIDE = 16 };
static struct jpeg_compress_struct encoder;
static struct jpeg_error_mgr errors;
static unsigned char pixels[SIDE][SIDE * 3], *output;
static unsigned long size;

__attribute__((constructor)) static void prepare(void)
{
    for (size_t i = 0; i < sizeof pixels; i++)
        ((unsigned char *)pixels)[i] = i * i;
    encoder.err = jpeg_std_error(&errors);
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &output, &size);
    encoder.image_width = encoder.image_height = SIDE;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_start_compress(&encoder, TRUE);
}

void workload(void)
{
    for (int y = 0; y < SIDE; y++)
        jpeg_write_scanlines(&encoder, &(JSAMPROW){ pixels[y] }, 1);
    jpeg_finish_compress(&encoder);
}
