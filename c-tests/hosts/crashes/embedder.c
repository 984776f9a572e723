/* Loads the JVM that the argument names, and runs the class Crash in it. */
#include <dlfcn.h>
#include <jni.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    JavaVMOption options[] = { { "-Djava.class.path=.", NULL }, { "-XX:-UsePerfData", NULL } };
    JavaVMInitArgs arguments = { JNI_VERSION_1_8, 2, options, JNI_FALSE };
    jint (*create)(JavaVM **, JNIEnv **, void *) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "JNI_CreateJavaVM");
    JavaVM *machine;
    JNIEnv *java;
    if (!create || create(&machine, &java, &arguments) != JNI_OK)
        return 1;
    jclass class = (*java)->FindClass(java, "Crash");
    jmethodID method = (*java)->GetStaticMethodID(java, class, "main", "([Ljava/lang/String;)V");
    (*java)->CallStaticVoidMethod(java, class, method, NULL);
    return 2;
}
