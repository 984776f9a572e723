void in_plugin(void)
{
}
